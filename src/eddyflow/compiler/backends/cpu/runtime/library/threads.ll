; Threads. There is one job at a time; a second caller does its own work alone.

%Job = type {i64, i64, i64, i64, ptr, ptr, i64, i64, i64}  ; busy, unclaimed, finished, helpers, function, args, units, shares, threads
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

define internal void @take_shares() noinline {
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
  %job = load %Job, ptr @ef_job
  %function = extractvalue %Job %job, 4
  %args = extractvalue %Job %job, 5
  %units = extractvalue %Job %job, 6
  %shares = extractvalue %Job %job, 7
  %share = sub i64 %shares, %unclaimed
  %from = mul i64 %share, %units
  %to = add i64 %from, %units
  %first = udiv i64 %from, %shares
  %last = udiv i64 %to, %shares
  call i32 %function(ptr %args, i64 %first, i64 %last)
  %finished_at = getelementptr %Job, ptr @ef_job, i32 0, i32 2
  atomicrmw add ptr %finished_at, i64 1 release
  br label %look
done:
  ret void
}

; Calls function(args, first, last) so as to cover `units`, in at most `per_thread` shares for each thread and
; `limit` in all.
define void @ef_parallel(ptr %run, ptr %function, ptr %args, i64 %units, i64 %per_thread, i64 %limit) {
entry:
  %threads_at = getelementptr i64, ptr %run, i64 {THREADS}
  %threads = load i64, ptr %threads_at
  %most = mul i64 %threads, %per_thread
  %possible = call i64 @llvm.smin.i64(i64 %most, i64 %units)
  %shares = call i64 @llvm.smin.i64(i64 %possible, i64 %limit)
  %least = call i64 @llvm.smin.i64(i64 %shares, i64 %threads)
  %several = icmp sgt i64 %least, 1
  br i1 %several, label %ask, label %alone
ask:
  %attempt = cmpxchg ptr @ef_job, i64 0, i64 1 acquire monotonic
  %won = extractvalue {i64, i1} %attempt, 1
  br i1 %won, label %post, label %alone
alone:
  call i32 %function(ptr %args, i64 0, i64 %units)
  ret void
post:
  %unclaimed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 1
  %finished_at = getelementptr %Job, ptr @ef_job, i32 0, i32 2
  %wanted_at = getelementptr %Crew, ptr @ef_crew, i32 0, i32 3
  %function_at = getelementptr %Job, ptr @ef_job, i32 0, i32 4
  %args_at = getelementptr %Job, ptr @ef_job, i32 0, i32 5
  %units_at = getelementptr %Job, ptr @ef_job, i32 0, i32 6
  %shares_at = getelementptr %Job, ptr @ef_job, i32 0, i32 7
  %allowed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 8
  store i64 0, ptr %finished_at
  store ptr %function, ptr %function_at
  store ptr %args, ptr %args_at
  store i64 %units, ptr %units_at
  store i64 %shares, ptr %shares_at
  store atomic i64 %threads, ptr %allowed_at monotonic, align 8
  %helpers = sub i64 %least, 1
  store atomic i64 %helpers, ptr %wanted_at monotonic, align 8
  store atomic i64 %shares, ptr %unclaimed_at seq_cst, align 8
  call void @recruit()
  call void @take_shares()
  br label %wait
wait:
  %spins = phi i64 [0, %post], [%more, %spin], [%more, %rested]
  %finished = load atomic i64, ptr %finished_at acquire, align 8
  %all = icmp eq i64 %finished, %shares
  br i1 %all, label %done, label %spin
spin:
  {PAUSE}
  %more = add i64 %spins, 1
  %brief = icmp ult i64 %more, {SPINS}
  br i1 %brief, label %wait, label %rest
rest:
  call i32 @usleep(i32 20)
  %long = icmp sgt i64 %per_thread, 1
  br i1 %long, label %poll, label %rested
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
define ptr @ef_worker(ptr %unused) {
entry:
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
  %spins = phi i64 [0, %entry], [0, %work], [%more, %spin], [0, %woken], [0, %stay]
  %unclaimed = load atomic i64, ptr %unclaimed_at acquire, align 8
  %any = icmp sgt i64 %unclaimed, 0
  br i1 %any, label %offer, label %spin
offer:
  ; The pool may be larger than the number of threads that this job's session allows.
  %before = atomicrmw add ptr %helpers_at, i64 1 monotonic
  %allowed = load atomic i64, ptr %allowed_at monotonic, align 8
  %with_caller = add i64 %before, 1
  %admitted = icmp slt i64 %with_caller, %allowed
  br i1 %admitted, label %work, label %withdraw
work:
  call void @take_shares()
  atomicrmw sub ptr %helpers_at, i64 1 monotonic
  br label %watch
withdraw:
  atomicrmw sub ptr %helpers_at, i64 1 monotonic
  br label %tire
spin:
  {PAUSE}
  %more = add i64 %spins, 1
  %brief = icmp ult i64 %more, {SPINS}
  br i1 %brief, label %watch, label %tire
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
