// What JavaScript's arrays lack.

const range = (count) => Array.from({ length: count }, (_, at) => at);
const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const ascending = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
const clamp = (number, low, high) => Math.max(low, Math.min(number, high));

// How many of the ascending items are at most `limit`.
function countUpTo(items, limit, key = (item) => item) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(items[middle]) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Where a number is among ascending ones, or -1.
function positionIn(numbers, number) {
  const at = countUpTo(numbers, number) - 1;
  return numbers[at] === number ? at : -1;
}

function least(items, score) {
  return items.reduce((best, item) => (score(item) < score(best) ? item : best), items[0]);
}
