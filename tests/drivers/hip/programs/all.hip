// One program, since most of a build's time goes on HIP's headers, and most of a run's on its start.
#include "faults.hip"
#include "features.hip"

int main(int, char **arguments) {
  setenv("HIP_VISIBLE_DEVICES", "0,1", 1);
  features::run(arguments[0]);
  faults::run();
}
