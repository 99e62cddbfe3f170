; The stand-in for libamdhip64, less its exported stubs and `@address`, which library.py adds. It knows nothing of HIP
; but the call configuration: it sends each call to the server, and carries out orders until one says what to return.
; connection.py is the other end.

%Configuration = type { i64, i32, i64, i32, i64, ptr, ptr }  ; grid, block, LDS, stream, and the line that launches
; The first three fields go with each call: 1 to mark it as one, the stub's frame, and that line.
%Thread = type { i64, ptr, ptr, i32, i32, i64, [64 x %Configuration] }  ; then its socket, process and stack of those

@key = internal global i32 0
@anchored = internal global i32 0  ; the process that holds a socket open until it ends
@farewell = private constant [61 x i8] c"libamdhip64: the simgpu exec that served this process ended\0A\00"
; A random number that a forked child shares with its parent, and what the server may call.
@greeting = internal global { i64, [14 x ptr] } { i64 0, [14 x ptr] [
  ptr @mmap, ptr @munmap, ptr @mprotect, ptr @malloc, ptr @free, ptr @getcwd, ptr @getenv, ptr @dladdr, ptr @sigaction,
  ptr @raise, ptr @spawn, ptr @print, ptr @patch, ptr @stubs
] }

define hidden void @start() nounwind {
  call i32 @pthread_key_create(ptr @key, ptr @end_thread)
  call i64 @getrandom(ptr @greeting, i64 8, i32 0)
  ret void
}

define hidden void @finish() nounwind {
  %anchored = load i32, ptr @anchored
  %process = call i32 @getpid()
  %is_served = icmp eq i32 %anchored, %process
  br i1 %is_served, label %tell, label %done
tell:
  call void @stubs()
  br label %done
done:
  ret void
}

define internal void @end_thread(ptr %thread) nounwind {
  %socket.at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  %socket = load i32, ptr %socket.at
  call i32 @close(i32 %socket)
  call i32 @munmap(ptr %thread, i64 4096)
  ret void
}

; It takes a page, and not the heap: a thread that has crashed in `malloc` comes here too.
define internal ptr @this_thread() nounwind {
  %key = load i32, ptr @key
  %known = call ptr @pthread_getspecific(i32 %key)
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %new, label %old
old:
  ret ptr %known
new:
  %thread = call ptr @mmap(ptr null, i64 4096, i32 3, i32 34, i32 -1, i64 0)  ; private and anonymous
  store i64 1, ptr %thread
  %socket.at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  store i32 -1, ptr %socket.at
  call i32 @pthread_setspecific(i32 %key, ptr %thread)
  ret ptr %thread
}

; Each thread has a socket of its own. A forked child must not use its parent's.
define internal i32 @socket_of(ptr %thread) nounwind {
  %socket.at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  %owner.at = getelementptr %Thread, ptr %thread, i32 0, i32 4
  %known = load i32, ptr %socket.at
  %owner = load i32, ptr %owner.at
  %process = call i32 @getpid()
  %is_own = icmp eq i32 %owner, %process
  br i1 %is_own, label %old, label %new
old:
  ret i32 %known
new:
  %socket = call i32 @socket(i32 1, i32 524293, i32 0)  ; AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC
  store i32 %socket, ptr %socket.at
  store i32 %process, ptr %owner.at
  br label %connect
connect:
  %status = call i32 @connect(i32 %socket, ptr @address, i32 110)
  %again = call i1 @was_interrupted(i32 %status)
  br i1 %again, label %connect, label %greet
greet:
  call i1 @send(i32 %socket, ptr @greeting, i64 120, ptr null, i64 0)
  %anchored = atomicrmw xchg ptr @anchored, i32 %process seq_cst
  %is_first = icmp ne i32 %anchored, %process
  br i1 %is_first, label %anchor, label %done
anchor:
  call i32 (i32, i32, ...) @fcntl(i32 %socket, i32 1030, i32 3)  ; F_DUPFD_CLOEXEC
  br label %done
done:
  ret i32 %socket
}

define internal i1 @was_interrupted(i32 %status) nounwind {
  %errno.at = call ptr @__errno_location()
  %errno = load i32, ptr %errno.at
  %failed = icmp slt i32 %status, 0
  %is_eintr = icmp eq i32 %errno, 4
  %result = and i1 %failed, %is_eintr
  ret i1 %result
}

define internal i1 @send(i32 %socket, ptr %first, i64 %first.size, ptr %second, i64 %second.size) nounwind {
  %moved = call i1 @move(i64 46, i32 %socket, ptr %first, i64 %first.size, ptr %second, i64 %second.size)  ; sendmsg
  ret i1 %moved
}

define internal i1 @receive(i32 %socket, ptr %into, i64 %size) nounwind {
  %moved = call i1 @move(i64 47, i32 %socket, ptr %into, i64 %size, ptr null, i64 0)  ; recvmsg
  ret i1 %moved
}

; Moves one message in two parts. False if the memory is not there; the process ends if the server has.
; It makes the system call by its number, since AddressSanitizer would object to a read of a whole frame.
define internal i1 @move(i64 %number, i32 %socket, ptr %first, i64 %first.size, ptr %second, i64 %second.size) nounwind {
  %parts = alloca { ptr, i64, ptr, i64 }
  %message = alloca [7 x i64]
  %a = insertvalue { ptr, i64, ptr, i64 } poison, ptr %first, 0
  %b = insertvalue { ptr, i64, ptr, i64 } %a, i64 %first.size, 1
  %c = insertvalue { ptr, i64, ptr, i64 } %b, ptr %second, 2
  %d = insertvalue { ptr, i64, ptr, i64 } %c, i64 %second.size, 3
  store { ptr, i64, ptr, i64 } %d, ptr %parts
  store [7 x i64] [i64 0, i64 0, i64 0, i64 2, i64 0, i64 0, i64 0], ptr %message
  %parts.at = getelementptr i64, ptr %message, i32 2
  store ptr %parts, ptr %parts.at
  br label %try
try:
  %size = call i32 (i64, ...) @syscall(i64 %number, i32 %socket, ptr %message, i64 16384)  ; MSG_NOSIGNAL
  %again = call i1 @was_interrupted(i32 %size)
  br i1 %again, label %try, label %judge
judge:
  %errno.at = call ptr @__errno_location()
  %errno = load i32, ptr %errno.at
  %moved = icmp sgt i32 %size, 0
  %failed = icmp slt i32 %size, 0
  %is_efault = icmp eq i32 %errno, 14
  %faulted = and i1 %failed, %is_efault
  %is_served = or i1 %moved, %faulted
  br i1 %is_served, label %done, label %lost
done:
  ret i1 %moved
lost:
  call i64 @write(i32 2, ptr @farewell, i64 60)
  call void @_exit(i32 70)
  unreachable
}

; The frame holds the function's number, its registers and the caller's stack, in which most arguments' values lie.
define hidden i64 @forward(ptr %frame) nounwind {
entry:
  %order = alloca [8 x i64]
  %reply = alloca [2 x i64]
  %thread = call ptr @this_thread()
  %socket = call i32 @socket_of(ptr %thread)
  %frame.at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  %line.at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %result.at = getelementptr i64, ptr %reply, i32 1
  store ptr %frame, ptr %frame.at
  store [2 x i64] zeroinitializer, ptr %reply
  br label %send
send:
  %size = phi i64 [2048, %entry], [%less, %send]
  %sent = call i1 @send(i32 %socket, ptr %thread, i64 24, ptr %frame, i64 %size)
  %less = sub i64 %size, 8  ; the stack ends sooner
  br i1 %sent, label %obey, label %send
obey:
  store ptr null, ptr %line.at
  call i1 @receive(i32 %socket, ptr %order, i64 64)
  %words = load [8 x i64], ptr %order
  %kind = extractvalue [8 x i64] %words, 0
  %first = extractvalue [8 x i64] %words, 1
  %a = extractvalue [8 x i64] %words, 2
  %at = inttoptr i64 %first to ptr
  switch i64 %kind, label %return [i64 1, label %read  i64 2, label %write  i64 3, label %call]
read:
  %was_read = call i1 @send(i32 %socket, ptr %reply, i64 8, ptr %at, i64 %a)
  br i1 %was_read, label %obey, label %unread
unread:
  call i1 @send(i32 %socket, ptr %reply, i64 8, ptr null, i64 0)
  br label %obey
write:
  %was_written = call i1 @receive(i32 %socket, ptr %at, i64 %a)
  %written = zext i1 %was_written to i64
  br label %answer
call:
  %b = extractvalue [8 x i64] %words, 3
  %c = extractvalue [8 x i64] %words, 4
  %d = extractvalue [8 x i64] %words, 5
  %e = extractvalue [8 x i64] %words, 6
  %f = extractvalue [8 x i64] %words, 7
  %returned = call i64 %at(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f)
  br label %answer
answer:
  %result = phi i64 [%written, %write], [%returned, %call]
  store i64 %result, ptr %result.at
  call i1 @send(i32 %socket, ptr %reply, i64 16, ptr null, i64 0)
  br label %obey
return:
  ret i64 %first
}

define internal i64 @spawn(ptr %function, ptr %argument) nounwind {
  %thread.at = alloca i64
  %error = call i32 @pthread_create(ptr %thread.at, ptr null, ptr %function, ptr %argument)
  %has_started = icmp eq i32 %error, 0
  br i1 %has_started, label %detach, label %done
detach:
  %thread = load i64, ptr %thread.at
  call i32 @pthread_detach(i64 %thread)
  br label %done
done:
  %result = zext i32 %error to i64
  ret i64 %result
}

define internal void @print(ptr %text, i64 %size) nounwind {
  %stream = load ptr, ptr @stdout
  call i64 @fwrite(ptr %text, i64 1, i64 %size, ptr %stream)
  call i32 @fflush(ptr %stream)
  ret void
}

; Flips bits. It writes no other byte, since another thread may be using that one.
define internal void @patch(ptr %memory, ptr %flips, i64 %size) nounwind {
entry:
  br label %loop
loop:
  %index = phi i64 [0, %entry], [%following, %next]
  %flip.at = getelementptr i8, ptr %flips, i64 %index
  %flip = load i8, ptr %flip.at
  %differs = icmp ne i8 %flip, 0
  br i1 %differs, label %change, label %next
change:
  %at = getelementptr i8, ptr %memory, i64 %index
  %old = load i8, ptr %at
  %new = xor i8 %old, %flip
  store i8 %new, ptr %at
  br label %next
next:
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, %size
  br i1 %more, label %loop, label %done
done:
  ret void
}

; `kernel<<<...>>>(...)` pushes its configuration, works out its arguments, and pops it. Neither needs the server.
define internal ptr @configuration(ptr %thread, i64 %step, i64 %shift) nounwind {
  %depth.at = getelementptr %Thread, ptr %thread, i32 0, i32 5
  %old = load i64, ptr %depth.at
  %new = add i64 %old, %step
  store i64 %new, ptr %depth.at
  %depth = add i64 %old, %shift
  %index = and i64 %depth, 63
  %at = getelementptr %Thread, ptr %thread, i32 0, i32 6, i64 %index
  ret ptr %at
}

define i32 @__hipPushCallConfiguration(i64 %grid, i32 %grid.z, i64 %block, i32 %block.z, i64 %lds, ptr %stream) nounwind {
  %thread = call ptr @this_thread()
  %at = call ptr @configuration(ptr %thread, i64 1, i64 0)
  %line = call ptr @llvm.returnaddress(i32 0)
  %a = insertvalue %Configuration poison, i64 %grid, 0
  %b = insertvalue %Configuration %a, i32 %grid.z, 1
  %c = insertvalue %Configuration %b, i64 %block, 2
  %d = insertvalue %Configuration %c, i32 %block.z, 3
  %e = insertvalue %Configuration %d, i64 %lds, 4
  %f = insertvalue %Configuration %e, ptr %stream, 5
  %g = insertvalue %Configuration %f, ptr %line, 6
  store %Configuration %g, ptr %at
  ret i32 0
}

define i32 @__hipPopCallConfiguration(ptr %grid, ptr %block, ptr %lds, ptr %stream) nounwind {
  %thread = call ptr @this_thread()
  %at = call ptr @configuration(ptr %thread, i64 -1, i64 -1)
  %block.at = getelementptr %Configuration, ptr %at, i32 0, i32 2
  %line.at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %all = load %Configuration, ptr %at
  %grid.sizes = load i96, ptr %at, align 4
  %block.sizes = load i96, ptr %block.at, align 4
  %lds.size = extractvalue %Configuration %all, 4
  %stream.handle = extractvalue %Configuration %all, 5
  %line = extractvalue %Configuration %all, 6
  store i96 %grid.sizes, ptr %grid, align 4
  store i96 %block.sizes, ptr %block, align 4
  store i64 %lds.size, ptr %lds
  store ptr %stream.handle, ptr %stream
  store ptr %line, ptr %line.at
  ret i32 0
}

; `nonlazybind` calls through the GOT, so there is no need of a PLT.
@stdout = external global ptr
declare hidden void @stubs()  ; the first of them says that the process is ending
declare ptr @llvm.returnaddress(i32)
declare ptr @__errno_location() nonlazybind
declare void @_exit(i32) nonlazybind
declare i32 @close(i32) nonlazybind
declare i32 @connect(i32, ptr, i32) nonlazybind
declare i32 @dladdr(ptr, ptr) nonlazybind
declare i32 @fcntl(i32, i32, ...) nonlazybind
declare i32 @fflush(ptr) nonlazybind
declare void @free(ptr) nonlazybind
declare i64 @fwrite(ptr, i64, i64, ptr) nonlazybind
declare ptr @getcwd(ptr, i64) nonlazybind
declare ptr @getenv(ptr) nonlazybind
declare i32 @getpid() nonlazybind
declare i64 @getrandom(ptr, i64, i32) nonlazybind
declare ptr @malloc(i64) nonlazybind
declare ptr @mmap(ptr, i64, i32, i32, i32, i64) nonlazybind
declare i32 @mprotect(ptr, i64, i32) nonlazybind
declare i32 @munmap(ptr, i64) nonlazybind
declare i32 @pthread_create(ptr, ptr, ptr, ptr) nonlazybind
declare i32 @pthread_detach(i64) nonlazybind
declare ptr @pthread_getspecific(i32) nonlazybind
declare i32 @pthread_key_create(ptr, ptr) nonlazybind
declare i32 @pthread_setspecific(i32, ptr) nonlazybind
declare i32 @raise(i32) nonlazybind
declare i32 @sigaction(i32, ptr, ptr) nonlazybind
declare i32 @socket(i32, i32, i32) nonlazybind
declare i32 @syscall(i64, ...) nonlazybind
declare i64 @write(i32, ptr, i64) nonlazybind
