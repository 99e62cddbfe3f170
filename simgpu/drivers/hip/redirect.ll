; The loader shows each path that it is about to try to the libraries in LD_AUDIT. This one answers any path to HIP's
; library with the stand-in's, so that neither an RPATH nor a whole path in a `dlopen` leads to the real one.
; It uses no libc, since it is loaded into every process. library.py adds the stand-in's `@folder`, its `@path`, and
; `@major` for the last character of that.

@stem = private constant [16 x i8] c"/libamdhip64.so\00"

define i32 @la_version(i32 %offered) nounwind {
  ret i32 1
}

define ptr @la_objsearch(ptr %name) nounwind {
entry:
  %is_ours = call i1 @starts_with(ptr %name, ptr @folder)
  br i1 %is_ours, label %other, label %scan
scan:
  %at = phi ptr [%name, %entry], [%following, %next]
  %has_stem = call i1 @starts_with(ptr %at, ptr @stem)
  br i1 %has_stem, label %matched, label %next
next:
  %following = getelementptr i8, ptr %at, i64 1
  %character = load i8, ptr %at
  %has_ended = icmp eq i8 %character, 0
  br i1 %has_ended, label %other, label %scan
matched:
  %dot.at = getelementptr i8, ptr %at, i64 15
  %dot = load i8, ptr %dot.at
  switch i8 %dot, label %other [i8 0, label %redirect  i8 46, label %versioned]
versioned:
  %digit.at = getelementptr i8, ptr %at, i64 16
  %digit = load i8, ptr %digit.at
  br label %redirect
redirect:
  %major = phi i8 [55, %matched], [%digit, %versioned]  ; a name without a version gets "7"
  store i8 %major, ptr @major  ; the loader holds a lock
  ret ptr @path
other:
  ret ptr %name
}

define internal i1 @starts_with(ptr %text, ptr %prefix) nounwind {
entry:
  br label %compare
compare:
  %index = phi i64 [0, %entry], [%following, %compare]
  %following = add i64 %index, 1
  %wanted.at = getelementptr i8, ptr %prefix, i64 %index
  %found.at = getelementptr i8, ptr %text, i64 %index
  %wanted = load i8, ptr %wanted.at
  %found = load i8, ptr %found.at
  %is_same = icmp eq i8 %wanted, %found
  %has_more = icmp ne i8 %wanted, 0
  %goes_on = and i1 %is_same, %has_more
  br i1 %goes_on, label %compare, label %done
done:
  %has_matched = xor i1 %has_more, true
  ret i1 %has_matched
}
