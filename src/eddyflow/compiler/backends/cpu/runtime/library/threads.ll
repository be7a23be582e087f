; Threads. There is one job at a time; a second caller does its own work alone.
;
; A job's units are divided into one span for each thread, and a span into shares of a half, a quarter and so on. A thread
; starts with the same span in every job, and so finds its data in its cache. Then it takes what slower threads have left.

; busy, unclaimed shares, finished shares, helpers, function, args, units, spans, threads, shares in a span
%Job = type {i64, i64, i64, i64, ptr, ptr, i64, i64, i64, i64}
%Span = type [8 x i64]  ; How many of its shares have been taken, in a cache line of its own.
@spans = internal global [{MAX_SPANS} x %Span] zeroinitializer, align 64
@ef_job = global %Job zeroinitializer, align 64
@ef_mutex = global [128 x i8] zeroinitializer, align 64
@ef_wakeup = global [128 x i8] zeroinitializer, align 64

; Workers that are awake, that sleep, that have been woken but are yet to notice, and how many the last job could use.
%Crew = type {i64, i64, i64, i64}
@ef_crew = global %Crew zeroinitializer, align 64

; Wakes up to two sleepers if the job can use them. Each does the same, so no one thread pays for waking them all.
define internal void @recruit() noinline {
entry:
  %sleepers_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 1
  %woken_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 2
  %wanted_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 3
  br label %look
look:
  %count = phi i64 [0, %entry], [%more, %signal]
  %wanted = load atomic i64, ptr %wanted_at monotonic, align 8
  %awake = load atomic i64, ptr @ef_crew seq_cst, align 8
  %short = icmp slt i64 %awake, %wanted
  %may = icmp slt i64 %count, 2
  %go = and i1 %short, %may
  br i1 %go, label %lock, label %done
lock:
  call i32 @pthread_mutex_lock(ptr @ef_mutex)
  %sleepers = load i64, ptr %sleepers_at
  %any = icmp sgt i64 %sleepers, 0
  br i1 %any, label %signal, label %nobody
signal:
  atomicrmw sub ptr %sleepers_at, i64 1 monotonic
  atomicrmw add ptr %woken_at, i64 1 monotonic
  atomicrmw add ptr @ef_crew, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @ef_mutex)
  call i32 @pthread_cond_signal(ptr @ef_wakeup)
  %more = add i64 %count, 1
  br label %look
nobody:
  call i32 @pthread_mutex_unlock(ptr @ef_mutex)
  ret void
done:
  ret void
}

; Spins while a word holds the value `seen`, for a short time at most. Returns whether it changed.
define internal i1 @await_change(ptr %word, i64 %seen) noinline {
entry:
  br label %look
look:
  %spins = phi i64 [0, %entry], [%more, %spin], [%more, %clock]
  %deadline = phi i64 [9223372036854775807, %entry], [%deadline, %spin], [%earliest, %clock]
  %value = load atomic i64, ptr %word acquire, align 8
  %changed = icmp ne i64 %value, %seen
  br i1 %changed, label %done, label %spin
spin:
  {PAUSE}
  %more = add i64 %spins, 1
  %phase = and i64 %more, 255
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %clock, label %look
clock:  ; A pause is ten times as long on some processors as on others, so spins cannot measure the time.
  %now = call i64 @nanoseconds()
  %later = add i64 %now, {SPIN_NANOSECONDS}
  %earliest = call i64 @llvm.smin.i64(i64 %deadline, i64 %later)
  %brief = icmp slt i64 %now, %earliest
  br i1 %brief, label %look, label %done
done:
  ret i1 %changed
}

; Runs the first share that is left in a thread's own span, or else in those after it. The thread's claim ensures one.
define internal void @run_share(i64 %thread) noinline {
entry:
  %job = load %Job, ptr @ef_job
  %function = extractvalue %Job %job, 4
  %args = extractvalue %Job %job, 5
  %units = extractvalue %Job %job, 6
  %spans = extractvalue %Job %job, 7
  %per_span = extractvalue %Job %job, 9
  br label %look
look:
  %position = phi i64 [%thread, %entry], [%next, %pass]
  %span = urem i64 %position, %spans
  %taken_at = getelementptr %Span, ptr @spans, i64 %span
  %taken = load atomic i64, ptr %taken_at monotonic, align 8
  %any = icmp slt i64 %taken, %per_span
  br i1 %any, label %take, label %pass
take:
  %share = atomicrmw add ptr %taken_at, i64 1 monotonic
  %won = icmp slt i64 %share, %per_span
  br i1 %won, label %work, label %pass
pass:
  %next = add i64 %position, 1
  br label %look
work:
  %from = mul i64 %span, %units
  %to = add i64 %from, %units
  %start = udiv i64 %from, %spans
  %stop = udiv i64 %to, %spans
  %length = sub i64 %stop, %start
  %left_before = lshr i64 %length, %share
  %half = lshr i64 %left_before, 1
  %following = add i64 %share, 1
  %is_last = icmp eq i64 %following, %per_span
  %left_after = select i1 %is_last, i64 0, i64 %half
  %first = sub i64 %stop, %left_before
  %last = sub i64 %stop, %left_after
  call i32 %function(ptr %args, i64 %first, i64 %last)
  ret void
}

define internal void @take_shares(i64 %thread) noinline {
entry:
  %unclaimed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 1
  br label %look
look:
  %unclaimed = load atomic i64, ptr %unclaimed_at acquire, align 8
  %any = icmp sgt i64 %unclaimed, 0
  br i1 %any, label %claim, label %done
claim:
  %fewer = sub i64 %unclaimed, 1
  %attempt = cmpxchg ptr %unclaimed_at, i64 %unclaimed, i64 %fewer acq_rel monotonic
  %won = extractvalue {i64, i1} %attempt, 1
  br i1 %won, label %work, label %look
work:
  call void @run_share(i64 %thread)
  %finished_at = getelementptr %Job, ptr @ef_job, i32 0, i32 2
  atomicrmw add ptr %finished_at, i64 1 release
  br label %look
done:
  ret void
}

; Calls function(args, first, last) so as to cover `units`, which are worth at most `limit` threads. A loop's iterations
; may differ in length, and may be long enough to need polling, as a kernel's units do not.
define void @ef_parallel(ptr %run, ptr %function, ptr %args, i64 %units, i64 %limit, i1 %is_loop) {
entry:
  %threads_at = getelementptr i64, ptr %run, i64 {THREADS}
  %threads = load i64, ptr %threads_at
  %most = call i64 @llvm.smin.i64(i64 %threads, i64 {MAX_SPANS})
  %possible = call i64 @llvm.smin.i64(i64 %most, i64 %units)
  %spans = call i64 @llvm.smin.i64(i64 %possible, i64 %limit)
  %several = icmp sgt i64 %spans, 1
  br i1 %several, label %ask, label %alone
ask:
  %attempt = cmpxchg ptr @ef_job, i64 0, i64 1 acquire monotonic
  %won = extractvalue {i64, i1} %attempt, 1
  br i1 %won, label %clear, label %alone
alone:
  call i32 %function(ptr %args, i64 0, i64 %units)
  ret void
clear:
  %span = phi i64 [0, %ask], [%next, %clear]
  %taken_at = getelementptr %Span, ptr @spans, i64 %span
  store atomic i64 0, ptr %taken_at monotonic, align 8
  %next = add i64 %span, 1
  %cleared = icmp eq i64 %next, %spans
  br i1 %cleared, label %post, label %clear
post:
  ; A span is halved for as long as its last share is still worth moving to another core.
  %kernel_limit = udiv i64 %limit, {LEAST_HALVED_KERNEL}
  %worthwhile = select i1 %is_loop, i64 %limit, i64 %kernel_limit
  %grains = call i64 @llvm.smin.i64(i64 %worthwhile, i64 %units)
  %grains_each = udiv i64 %grains, %spans
  %at_least_one = or i64 %grains_each, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %at_least_one, i1 true)
  %bits = sub i64 64, %zeros
  %per_span = call i64 @llvm.smin.i64(i64 %bits, i64 {MAX_SHARES_IN_SPAN})
  %shares = mul i64 %spans, %per_span
  %unclaimed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 1
  %finished_at = getelementptr %Job, ptr @ef_job, i32 0, i32 2
  %wanted_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 3
  %function_at = getelementptr %Job, ptr @ef_job, i32 0, i32 4
  %args_at = getelementptr %Job, ptr @ef_job, i32 0, i32 5
  %units_at = getelementptr %Job, ptr @ef_job, i32 0, i32 6
  %spans_at = getelementptr %Job, ptr @ef_job, i32 0, i32 7
  %per_span_at = getelementptr %Job, ptr @ef_job, i32 0, i32 9
  %allowed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 8
  store i64 0, ptr %finished_at
  store ptr %function, ptr %function_at
  store ptr %args, ptr %args_at
  store i64 %units, ptr %units_at
  store i64 %spans, ptr %spans_at
  store i64 %per_span, ptr %per_span_at
  store atomic i64 %threads, ptr %allowed_at monotonic, align 8
  %helpers = sub i64 %spans, 1
  store atomic i64 %helpers, ptr %wanted_at monotonic, align 8
  store atomic i64 %shares, ptr %unclaimed_at seq_cst, align 8
  call void @recruit()
  call void @take_shares(i64 0)
  br label %wait
wait:
  %tired = phi i1 [false, %post], [false, %spin], [true, %rested]
  %finished = load atomic i64, ptr %finished_at acquire, align 8
  %all = icmp eq i64 %finished, %shares
  br i1 %all, label %done, label %idle
idle:
  br i1 %tired, label %rest, label %spin
spin:
  %progressed = call i1 @await_change(ptr %finished_at, i64 %finished)
  br i1 %progressed, label %wait, label %rest
rest:
  call i32 @usleep(i32 20)
  br i1 %is_loop, label %poll, label %rested
poll:
  call i1 @ef_poll(ptr %run, i64 0)
  br label %rested
rested:
  br label %wait
done:
  store atomic i64 0, ptr @ef_job release, align 8
  ret void
}

; A pool thread. It watches for a job briefly, since they come in bursts, and then sleeps.
define ptr @ef_worker(ptr %number) {
entry:
  %thread = ptrtoint ptr %number to i64
  call i64 @flush_denormals()
  %unclaimed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 1
  %helpers_at = getelementptr %Job, ptr @ef_job, i32 0, i32 3
  %allowed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 8
  %sleepers_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 1
  %woken_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 2
  %wanted_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 3
  atomicrmw add ptr @ef_crew, i64 1 seq_cst
  br label %watch
watch:
  %any = call i1 @await_change(ptr %unclaimed_at, i64 0)
  br i1 %any, label %offer, label %tire
offer:
  ; The pool may be larger than the number of threads that this job's session allows.
  %before = atomicrmw add ptr %helpers_at, i64 1 monotonic
  %allowed = load atomic i64, ptr %allowed_at monotonic, align 8
  %with_caller = add i64 %before, 1
  %admitted = icmp slt i64 %with_caller, %allowed
  br i1 %admitted, label %work, label %withdraw
work:
  call void @take_shares(i64 %thread)
  atomicrmw sub ptr %helpers_at, i64 1 monotonic
  br label %watch
withdraw:
  atomicrmw sub ptr %helpers_at, i64 1 monotonic
  br label %tire
tire:
  call i32 @pthread_mutex_lock(ptr @ef_mutex)
  %awake = atomicrmw sub ptr @ef_crew, i64 1 seq_cst
  %posted = load atomic i64, ptr %unclaimed_at seq_cst, align 8
  %wanted = load atomic i64, ptr %wanted_at monotonic, align 8
  %missed = icmp sgt i64 %posted, 0
  %needed = icmp sle i64 %awake, %wanted
  %hurry = and i1 %missed, %needed
  br i1 %hurry, label %stay, label %lie_down
stay:
  atomicrmw add ptr @ef_crew, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @ef_mutex)
  br label %watch
lie_down:
  atomicrmw add ptr %sleepers_at, i64 1 monotonic
  br label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr @ef_wakeup, ptr @ef_mutex)
  %calls = load i64, ptr %woken_at
  %called = icmp sgt i64 %calls, 0
  br i1 %called, label %woken, label %sleep
woken:
  atomicrmw sub ptr %woken_at, i64 1 monotonic
  call i32 @pthread_mutex_unlock(ptr @ef_mutex)
  call void @recruit()
  br label %watch
}
