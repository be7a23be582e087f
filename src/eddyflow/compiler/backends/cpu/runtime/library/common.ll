; The files of this folder are joined into the library that compiled plans call. Names in braces are filled in by
; jit.py, and a run's words are listed in abi.py.

declare ptr @malloc(i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)
declare i64 @pthread_self()
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)

{MODE_FUNCTIONS}

define internal i64 @nanoseconds() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {CLOCK}, ptr %time)
  %seconds = load i64, ptr %time
  %nanos_at = getelementptr i64, ptr %time, i64 1
  %nanos = load i64, ptr %nanos_at
  %scaled = mul i64 %seconds, 1000000000
  %now = add i64 %scaled, %nanos
  ret i64 %now
}

define internal void @lock(ptr %word) {
  br label %try
try:
  %old = atomicrmw xchg ptr %word, i64 1 acquire
  %got = icmp eq i64 %old, 0
  br i1 %got, label %done, label %wait
wait:
  %tries = phi i32 [0, %try], [%more, %again]
  {PAUSE}
  %now = load atomic i64, ptr %word monotonic, align 8
  %open = icmp eq i64 %now, 0
  br i1 %open, label %try, label %again
again:
  %more = add i32 %tries, 1
  %brief = icmp ult i32 %more, 100
  br i1 %brief, label %wait, label %yield
yield:
  call i32 @sched_yield()
  br label %try
done:
  ret void
}
