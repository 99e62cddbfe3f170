; The loader shows each path that it is about to try to the libraries in LD_AUDIT. This one answers any path to HIP's
; library with the stand-in's, so that neither an RPATH nor a whole path in a `dlopen` leads to the real one.
; It uses no libc, since it is loaded into every process. library.py adds `@path`, and `@major` for its last character.

@stem = private constant [16 x i8] c"/libamdhip64.so\00"

define i32 @la_version(i32 %offered) nounwind {
  ret i32 1
}

define ptr @la_objsearch(ptr %name) nounwind {
entry:
  br label %scan
scan:
  %at = phi ptr [%name, %entry], [%following, %mismatch]
  %following = getelementptr i8, ptr %at, i64 1
  br label %compare
compare:
  %index = phi i64 [0, %scan], [%next, %go_on]
  %next = add i64 %index, 1
  %wanted.at = getelementptr i8, ptr @stem, i64 %index
  %found.at = getelementptr i8, ptr %at, i64 %index
  %wanted = load i8, ptr %wanted.at
  %found = load i8, ptr %found.at
  %has_matched = icmp eq i8 %wanted, 0
  br i1 %has_matched, label %matched, label %go_on
go_on:
  %is_same = icmp eq i8 %wanted, %found
  br i1 %is_same, label %compare, label %mismatch
mismatch:
  %has_ended = icmp eq i8 %found, 0
  br i1 %has_ended, label %other, label %scan
matched:
  switch i8 %found, label %other [i8 0, label %redirect  i8 46, label %versioned]
versioned:
  %digit.at = getelementptr i8, ptr %found.at, i64 1
  %digit = load i8, ptr %digit.at
  br label %redirect
redirect:
  %major = phi i8 [55, %matched], [%digit, %versioned]  ; a name without a version gets "7"
  store i8 %major, ptr @major  ; the loader holds a lock
  ret ptr @path
other:
  ret ptr %name
}
