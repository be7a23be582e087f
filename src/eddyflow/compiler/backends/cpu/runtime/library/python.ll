; Entering and leaving native code, calls back to Python, and failures.

@ef_failure_lock = global i64 0
@ef_closings = global ptr null
@two_words = private constant [3 x i8] c"LL\00"

define i64 @ef_enter(ptr %run) {
  %self = call i64 @pthread_self()
  %thread_at = getelementptr i64, ptr %run, i64 {THREAD}
  store i64 %self, ptr %thread_at
  %mode = call i64 @flush_denormals()
  %mode_at = getelementptr i64, ptr %run, i64 {FLOAT_MODE}
  store i64 %mode, ptr %mode_at
  %counter = load ptr, ptr @ef_closings
  %closings = load atomic i64, ptr %counter monotonic, align 8
  %seen_at = getelementptr i64, ptr %run, i64 {CLOSINGS}
  store i64 %closings, ptr %seen_at
  ret i64 %mode
}

define void @ef_leave(i64 %mode) {
  call void @set_float_mode(i64 %mode)
  ret void
}

; Calls the run's callback. If that raises, the exception stays set, for the caller of the plan to find.
define i1 @ef_call(ptr %run, i64 %site, ptr %words) noinline {
  %mode_at = getelementptr i64, ptr %run, i64 {FLOAT_MODE}
  %mode = load i64, ptr %mode_at
  call void @set_float_mode(i64 %mode)
  %callback_at = getelementptr i64, ptr %run, i64 {CALLBACK}
  %callback = load ptr, ptr %callback_at
  %state = call i32 @PyGILState_Ensure()
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %callback, ptr @two_words, i64 %site, ptr %words)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %state)
  call i64 @flush_denormals()
  %fine = icmp ne ptr %result, null
  ret i1 %fine
}

; Whether a loop may go on. `order` is the first iteration of the caller's share of a parallel loop, or else 0.
; Now and then Python gets a turn, in which it handles Ctrl-C and checks the timeout.
define i1 @ef_poll(ptr %run, i64 %order) noinline cold {
entry:
  %failed_at = getelementptr i64, ptr %run, i64 {FAILED_ORDER}
  %failed = load atomic i64, ptr %failed_at monotonic, align 8
  %overtaken = icmp slt i64 %failed, %order
  br i1 %overtaken, label %stop, label %identify
identify:
  %self = call i64 @pthread_self()
  %thread_at = getelementptr i64, ptr %run, i64 {THREAD}
  %thread = load i64, ptr %thread_at
  %is_caller = icmp eq i64 %self, %thread
  br i1 %is_caller, label %clock, label %go
clock:
  %now = call i64 @nanoseconds()
  %due_at = getelementptr i64, ptr %run, i64 {NEXT_POLL}
  %due = load i64, ptr %due_at
  %early = icmp slt i64 %now, %due
  br i1 %early, label %go, label %schedule
schedule:
  %next = add i64 %now, {POLL_NANOSECONDS}
  store i64 %next, ptr %due_at
  %first = icmp eq i64 %due, 0
  br i1 %first, label %go, label %python
python:
  %fine = call i1 @ef_call(ptr %run, i64 0, ptr null)
  br i1 %fine, label %go, label %raised
raised:
  store atomic i64 -1, ptr %failed_at monotonic, align 8
  br label %stop
stop:
  ret i1 false
go:
  ret i1 true
}

; Whether code outside loops may go on. Python gets a turn only if the run can time out or a session has closed, so that
; otherwise no signal handler sees a step half done.
define i1 @ef_checkpoint(ptr %run) noinline {
  %counter = load ptr, ptr @ef_closings
  %closings = load atomic i64, ptr %counter monotonic, align 8
  %seen_at = getelementptr i64, ptr %run, i64 {CLOSINGS}
  %seen = load i64, ptr %seen_at
  %closed = icmp ne i64 %closings, %seen
  br i1 %closed, label %ask, label %timeout
ask:
  store i64 %closings, ptr %seen_at
  %open = call i1 @ef_call(ptr %run, i64 0, ptr null)
  ret i1 %open
timeout:
  %deadline_at = getelementptr i64, ptr %run, i64 {HAS_DEADLINE}
  %deadline = load i64, ptr %deadline_at
  %limited = icmp ne i64 %deadline, 0
  br i1 %limited, label %poll, label %go
poll:
  %in_time = call i1 @ef_poll(ptr %run, i64 0)
  ret i1 %in_time
go:
  ret i1 true
}

; Records why a function failed, unless an earlier iteration has failed too.
define void @ef_fail(ptr %run, i64 %order, ptr %details) cold {
  call void @lock(ptr @ef_failure_lock)
  %failed_at = getelementptr i64, ptr %run, i64 {FAILED_ORDER}
  %failed = load atomic i64, ptr %failed_at monotonic, align 8
  %earlier = icmp slt i64 %order, %failed
  br i1 %earlier, label %record, label %done
record:
  store atomic i64 %order, ptr %failed_at monotonic, align 8
  %target = getelementptr i64, ptr %run, i64 {DETAILS}
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %details, i64 {DETAIL_BYTES}, i1 false)
  br label %done
done:
  store atomic i64 0, ptr @ef_failure_lock release, align 8
  ret void
}
