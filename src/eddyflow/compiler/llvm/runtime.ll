; The library that compiled plans call: buffers, calls back to Python, the thread pool, and random bits.
;
; A buffer has a 64-byte header: [0] reference count, [1] end of its data, [2] size class, [3] kind,
; [4] the next free buffer or a Python object, [5] what malloc gave. Kind 0 is plain data, kind 1 holds slots,
; and kind 2 stands for a Python object. A slot is a word that holds one counted reference, or null.
;
; A run's words are listed in abi.py. Names in braces are filled in by jit.py.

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
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)

@ef_memory_limit = global i64 9223372036854775807
@ef_memory_held = global i64 0
@ef_failure_lock = global i64 0
%Pool = type {i64, i64, [254 x ptr]}  ; a lock, the bytes kept, and a list of free buffers for each size class
@ef_pools = global [{POOLS} x %Pool] zeroinitializer, align 64
@two_words = private constant [3 x i8] c"LL\00"

{MODE_FUNCTIONS}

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

; ---- Buffers. Sizes are rounded up to one of four classes per doubling, and freed ones are kept for reuse. ----

define internal i64 @class_of(i64 %bytes) {
  %least = call i64 @llvm.umax.i64(i64 %bytes, i64 64)
  %top = sub i64 %least, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %top, i1 true)
  %shift = sub i64 61, %zeros
  %lead = lshr i64 %top, %shift
  %row = shl i64 %shift, 2
  %quarter = and i64 %lead, 3
  %class = or i64 %row, %quarter
  ret i64 %class
}

define internal i64 @bytes_of(i64 %class) {
  %shift = lshr i64 %class, 2
  %quarter = and i64 %class, 3
  %lead = add i64 %quarter, 5
  %bytes = shl i64 %lead, %shift
  ret i64 %bytes
}

; Large buffers share pool 0. A small one goes to a pool of its thread's own, and so stays in that core's cache.
define internal i64 @pool_number(i64 %class) {
  %self = call i64 @pthread_self()
  %mixed = mul i64 %self, -7046029254386353131
  %high = lshr i64 %mixed, 32
  %others = sub i64 {POOLS}, 1
  %scaled = mul i64 %high, %others
  %picked = lshr i64 %scaled, 32
  %own = add i64 %picked, 1
  %bytes = call i64 @bytes_of(i64 %class)
  %small = icmp ule i64 %bytes, {MAX_SMALL}
  %number = select i1 %small, i64 %own, i64 0
  ret i64 %number
}

define internal ptr @take_cached(i64 %class) {
  %number = call i64 @pool_number(i64 %class)
  %pool = getelementptr %Pool, ptr @ef_pools, i64 %number
  %cached_at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %list = getelementptr %Pool, ptr %pool, i64 0, i32 2, i64 %class
  call void @lock(ptr %pool)
  %buffer = load ptr, ptr %list
  %none = icmp eq ptr %buffer, null
  br i1 %none, label %done, label %take
take:
  %link = getelementptr i64, ptr %buffer, i64 4
  %next = load ptr, ptr %link
  store ptr %next, ptr %list
  %bytes = call i64 @bytes_of(i64 %class)
  %cached = load i64, ptr %cached_at
  %less = sub i64 %cached, %bytes
  store i64 %less, ptr %cached_at
  br label %done
done:
  store atomic i64 0, ptr %pool release, align 8
  ret ptr %buffer
}

; Gives a buffer of this class from `old` (null, or what malloc gave for one of `old_bytes`), or null.
define internal ptr @from_system(ptr %old, i64 %old_bytes, i64 %class) {
  %bytes = call i64 @bytes_of(i64 %class)
  %growth = sub i64 %bytes, %old_bytes
  %held = load atomic i64, ptr @ef_memory_held monotonic, align 8
  %total = add i64 %held, %growth
  %limit = load i64, ptr @ef_memory_limit
  %allowed = icmp ule i64 %total, %limit
  br i1 %allowed, label %ask, label %fail
ask:
  %padded = add i64 %bytes, 128
  %block = call ptr @realloc(ptr %old, i64 %padded)
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %fail, label %done
done:
  atomicrmw add ptr @ef_memory_held, i64 %growth monotonic
  ret ptr %block
fail:
  ret ptr null
}

define internal ptr @aligned(ptr %block) {
  %address = ptrtoint ptr %block to i64
  %negated = sub i64 0, %address
  %gap = and i64 %negated, 63
  %buffer = getelementptr i8, ptr %block, i64 %gap
  ret ptr %buffer
}

define internal void @describe(ptr %buffer, ptr %block, i64 %class) {
  %bytes = call i64 @bytes_of(i64 %class)
  %data = getelementptr i8, ptr %buffer, i64 64
  %end = getelementptr i8, ptr %data, i64 %bytes
  %end_at = getelementptr i64, ptr %buffer, i64 1
  store ptr %end, ptr %end_at
  %class_at = getelementptr i64, ptr %buffer, i64 2
  store i64 %class, ptr %class_at
  %block_at = getelementptr i64, ptr %buffer, i64 5
  store ptr %block, ptr %block_at
  ret void
}

; Puts a new buffer in an empty slot, and gives its data, or null if there is no memory.
define ptr @ef_alloc(ptr %slot, i64 %bytes, i64 %kind) noinline {
entry:
  %absurd = icmp ugt i64 %bytes, 72057594037927936
  br i1 %absurd, label %fail, label %look
look:
  %class = call i64 @class_of(i64 %bytes)
  %cached = call ptr @take_cached(i64 %class)
  %none = icmp eq ptr %cached, null
  br i1 %none, label %ask, label %fill
ask:
  %block = call ptr @from_system(ptr null, i64 0, i64 %class)
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %fail, label %fresh
fresh:
  %new = call ptr @aligned(ptr %block)
  call void @describe(ptr %new, ptr %block, i64 %class)
  br label %fill
fill:
  %buffer = phi ptr [%cached, %look], [%new, %fresh]
  store i64 1, ptr %buffer
  %kind_at = getelementptr i64, ptr %buffer, i64 3
  store i64 %kind, ptr %kind_at
  store ptr %buffer, ptr %slot
  %data = getelementptr i8, ptr %buffer, i64 64
  %holds_slots = icmp eq i64 %kind, 1
  br i1 %holds_slots, label %clear, label %done
clear:
  %all = call i64 @bytes_of(i64 %class)
  call void @llvm.memset.p0.i64(ptr %data, i8 0, i64 %all, i1 false)
  br label %done
done:
  ret ptr %data
fail:
  ret ptr null
}

define internal void @destroy(ptr %buffer) noinline {
entry:
  %class_at = getelementptr i64, ptr %buffer, i64 2
  %class = load i64, ptr %class_at
  %bytes = call i64 @bytes_of(i64 %class)
  %link = getelementptr i64, ptr %buffer, i64 4
  %kind_at = getelementptr i64, ptr %buffer, i64 3
  %kind = load i64, ptr %kind_at
  switch i64 %kind, label %release [i64 1, label %slots  i64 2, label %python]
slots:
  %data = getelementptr i8, ptr %buffer, i64 64
  %count = lshr i64 %bytes, 3
  call void @ef_drop_all(ptr %data, i64 %count)
  br label %release
python:
  %object = load ptr, ptr %link
  %state = call i32 @PyGILState_Ensure()
  call void @Py_DecRef(ptr %object)
  call void @PyGILState_Release(i32 %state)
  br label %release
release:
  %number = call i64 @pool_number(i64 %class)
  %pool = getelementptr %Pool, ptr @ef_pools, i64 %number
  %cached_at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %common = icmp eq i64 %number, 0
  %most = select i1 %common, i64 {MAX_CACHED}, i64 {MAX_CACHED_SMALL}
  call void @lock(ptr %pool)
  %cached = load i64, ptr %cached_at
  %more = add i64 %cached, %bytes
  %room = icmp ule i64 %more, %most
  br i1 %room, label %keep, label %give_back
keep:
  store i64 %more, ptr %cached_at
  %list = getelementptr %Pool, ptr %pool, i64 0, i32 2, i64 %class
  %next = load ptr, ptr %list
  store ptr %next, ptr %link
  store ptr %buffer, ptr %list
  store atomic i64 0, ptr %pool release, align 8
  ret void
give_back:
  store atomic i64 0, ptr %pool release, align 8
  atomicrmw sub ptr @ef_memory_held, i64 %bytes monotonic
  %block_at = getelementptr i64, ptr %buffer, i64 5
  %block = load ptr, ptr %block_at
  call void @free(ptr %block)
  ret void
}

; Empties a slot.
define void @ef_drop(ptr %slot) noinline {
  %buffer = load ptr, ptr %slot
  %empty = icmp eq ptr %buffer, null
  br i1 %empty, label %done, label %held
held:
  store ptr null, ptr %slot
  %count = load atomic i64, ptr %buffer acquire, align 8
  %alone = icmp eq i64 %count, 1
  br i1 %alone, label %destroy, label %shared
shared:
  %before = atomicrmw sub ptr %buffer, i64 1 acq_rel
  %was_last = icmp eq i64 %before, 1
  br i1 %was_last, label %destroy, label %done
destroy:
  call void @destroy(ptr %buffer)
  br label %done
done:
  ret void
}

define void @ef_drop_all(ptr %slots, i64 %count) noinline {
entry:
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %body]
  %more = icmp slt i64 %i, %count
  br i1 %more, label %body, label %done
body:
  %slot = getelementptr ptr, ptr %slots, i64 %i
  call void @ef_drop(ptr %slot)
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}

; Makes the empty slot `target` refer to what `source` does.
define void @ef_share(ptr %target, ptr %source) noinline {
  %buffer = load ptr, ptr %source
  store ptr %buffer, ptr %target
  %empty = icmp eq ptr %buffer, null
  br i1 %empty, label %done, label %count
count:
  atomicrmw add ptr %buffer, i64 1 monotonic
  br label %done
done:
  ret void
}

; Whether nothing else refers to a slot's buffer, except perhaps `cell`: a variable that is about to be given it.
define internal i1 @is_alone(ptr %slot, ptr %cell) {
entry:
  %buffer = load ptr, ptr %slot
  %empty = icmp eq ptr %buffer, null
  br i1 %empty, label %no, label %count
count:
  %references = load atomic i64, ptr %buffer acquire, align 8
  %alone = icmp eq i64 %references, 1
  %no_cell = icmp eq ptr %cell, null
  %settled = or i1 %alone, %no_cell
  br i1 %settled, label %done, label %variable
variable:
  %its = load ptr, ptr %cell
  %same = icmp eq ptr %its, %buffer
  %two = icmp eq i64 %references, 2
  %only_it = and i1 %same, %two
  ret i1 %only_it
done:
  ret i1 %alone
no:
  ret i1 false
}

; Moves a slot's tensor of `bytes` to a new buffer with `room`.
define internal ptr @relocate(ptr %slot, ptr %data, i64 %bytes, i64 %room, i64 %kind) noinline {
entry:
  %fresh = alloca ptr
  %new = call ptr @ef_alloc(ptr %fresh, i64 %room, i64 %kind)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %done, label %copy
copy:
  call void @llvm.memcpy.p0.p0.i64(ptr %new, ptr %data, i64 %bytes, i1 false)
  %holds_slots = icmp eq i64 %kind, 1
  br i1 %holds_slots, label %test, label %swap
test:
  %at = phi i64 [0, %copy], [%next, %body]
  %more = icmp slt i64 %at, %bytes
  br i1 %more, label %body, label %swap
body:
  %item = getelementptr i8, ptr %new, i64 %at
  call void @ef_share(ptr %item, ptr %item)
  %next = add i64 %at, 8
  br label %test
swap:
  call void @ef_drop(ptr %slot)
  %buffer = load ptr, ptr %fresh
  store ptr %buffer, ptr %slot
  br label %done
done:
  ret ptr %new
}

; Gives data that may be written: the slot's own if nothing shares it, or else a copy.
define ptr @ef_own(ptr %slot, ptr %data, i64 %bytes, i64 %kind, ptr %cell) {
  %alone = call i1 @is_alone(ptr %slot, ptr %cell)
  br i1 %alone, label %same, label %copy
same:
  ret ptr %data
copy:
  %new = call ptr @relocate(ptr %slot, ptr %data, i64 %bytes, i64 %bytes, i64 %kind)
  ret ptr %new
}

; Fills the empty slot `target` with memory for a result: that of `source` if nothing shares it.
define ptr @ef_reuse(ptr %target, ptr %source, ptr %data, i64 %bytes, ptr %cell) {
  %alone = call i1 @is_alone(ptr %source, ptr %cell)
  br i1 %alone, label %same, label %fresh
same:
  call void @ef_share(ptr %target, ptr %source)
  ret ptr %data
fresh:
  %new = call ptr @ef_alloc(ptr %target, i64 %bytes, i64 0)
  ret ptr %new
}

; Lengthens a slot's tensor from `bytes` to `wanted`. A large buffer grows where it lies, if the system can.
define ptr @ef_resize(ptr %slot, ptr %data, i64 %bytes, i64 %wanted, i64 %kind, i64 %zeroed) {
entry:
  %alone = call i1 @is_alone(ptr %slot, ptr null)
  br i1 %alone, label %measure, label %move
measure:
  %buffer = load ptr, ptr %slot
  %end_at = getelementptr i64, ptr %buffer, i64 1
  %end = load i64, ptr %end_at
  %first = ptrtoint ptr %data to i64
  %room = sub i64 %end, %first
  %fits = icmp ule i64 %wanted, %room
  br i1 %fits, label %finish, label %grow
grow:
  %start = getelementptr i8, ptr %buffer, i64 64
  %whole = icmp eq ptr %start, %data
  %large = icmp ugt i64 %bytes, {MIN_REALLOCATED}
  %plain = icmp eq i64 %kind, 0
  %sane = icmp ule i64 %wanted, 72057594037927936
  %both = and i1 %whole, %large
  %other = and i1 %plain, %sane
  %extends = and i1 %both, %other
  br i1 %extends, label %extend, label %double
extend:
  %class = call i64 @class_of(i64 %wanted)
  %class_at = getelementptr i64, ptr %buffer, i64 2
  %old_class = load i64, ptr %class_at
  %old_bytes = call i64 @bytes_of(i64 %old_class)
  %block_at = getelementptr i64, ptr %buffer, i64 5
  %old_block = load ptr, ptr %block_at
  %buffer_address = ptrtoint ptr %buffer to i64
  %block_address = ptrtoint ptr %old_block to i64
  %gap = sub i64 %buffer_address, %block_address
  %block = call ptr @from_system(ptr %old_block, i64 %old_bytes, i64 %class)
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %fail, label %extended
extended:
  %landed = getelementptr i8, ptr %block, i64 %gap
  %grown = call ptr @aligned(ptr %block)
  %in_line = icmp eq ptr %landed, %grown
  br i1 %in_line, label %record, label %shift
shift:
  %used = add i64 %bytes, 64
  call void @llvm.memmove.p0.p0.i64(ptr %grown, ptr %landed, i64 %used, i1 false)
  br label %record
record:
  call void @describe(ptr %grown, ptr %block, i64 %class)
  store ptr %grown, ptr %slot
  %grown_data = getelementptr i8, ptr %grown, i64 64
  br label %finish
double:
  %twice = shl i64 %bytes, 1
  %ample = call i64 @llvm.umax.i64(i64 %twice, i64 %wanted)
  br label %move
move:
  %size = phi i64 [%wanted, %entry], [%ample, %double]
  %moved = call ptr @relocate(ptr %slot, ptr %data, i64 %bytes, i64 %size, i64 %kind)
  %lost = icmp eq ptr %moved, null
  br i1 %lost, label %fail, label %finish
finish:
  %result = phi ptr [%data, %measure], [%grown_data, %record], [%moved, %move]
  %leave = icmp eq i64 %zeroed, 0
  br i1 %leave, label %done, label %clear
clear:
  %tail = getelementptr i8, ptr %result, i64 %bytes
  %added = sub i64 %wanted, %bytes
  call void @llvm.memset.p0.i64(ptr %tail, i8 0, i64 %added, i1 false)
  br label %done
done:
  ret ptr %result
fail:
  ret ptr null
}

; Gives a variable a value. A cell is a slot followed by the address of the data. Small values, values that are
; part of something much larger, and those that no buffer owns, are copied. Gives null if there is no memory.
define ptr @ef_write(ptr %cell, ptr %slot, ptr %data, i64 %bytes) {
entry:
  %held = alloca ptr
  %data_at = getelementptr ptr, ptr %cell, i64 1
  %old = load ptr, ptr %data_at
  %unchanged = icmp eq ptr %old, %data
  br i1 %unchanged, label %done, label %look
look:
  %buffer = load ptr, ptr %slot
  %unowned = icmp eq ptr %buffer, null
  br i1 %unowned, label %copy, label %measure
measure:
  %class_at = getelementptr i64, ptr %buffer, i64 2
  %class = load i64, ptr %class_at
  %whole = call i64 @bytes_of(i64 %class)
  %half = lshr i64 %whole, 1
  %worthwhile = icmp ugt i64 %bytes, %half
  br i1 %worthwhile, label %share, label %copy
share:
  call void @ef_share(ptr %held, ptr %slot)
  br label %swap
copy:
  %alone = call i1 @is_alone(ptr %cell, ptr null)
  br i1 %alone, label %overwrite, label %fresh
overwrite:
  call void @llvm.memmove.p0.p0.i64(ptr %old, ptr %data, i64 %bytes, i1 false)
  br label %done
fresh:
  %new = call ptr @ef_alloc(ptr %held, i64 %bytes, i64 0)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %fail, label %fill
fill:
  call void @llvm.memcpy.p0.p0.i64(ptr %new, ptr %data, i64 %bytes, i1 false)
  br label %swap
swap:
  %address = phi ptr [%data, %share], [%new, %fill]
  call void @ef_drop(ptr %cell)
  %owner = load ptr, ptr %held
  store ptr %owner, ptr %cell
  store ptr %address, ptr %data_at
  br label %done
done:
  ret ptr %cell
fail:
  ret ptr null
}

; ---- Python ----

define i64 @ef_enter(ptr %run) {
  %self = call i64 @pthread_self()
  %thread_at = getelementptr i64, ptr %run, i64 {THREAD}
  store i64 %self, ptr %thread_at
  %mode = call i64 @flush_denormals()
  %mode_at = getelementptr i64, ptr %run, i64 {FLOAT_MODE}
  store i64 %mode, ptr %mode_at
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
  %time = alloca [2 x i64]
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
  call i32 @clock_gettime(i32 {CLOCK}, ptr %time)
  %seconds = load i64, ptr %time
  %nanos_at = getelementptr i64, ptr %time, i64 1
  %nanos = load i64, ptr %nanos_at
  %scaled = mul i64 %seconds, 1000000000
  %now = add i64 %scaled, %nanos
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

; ---- Threads. There is one job at a time; a second caller does its own work alone. ----

%Job = type {i64, i64, i64, i64, ptr, ptr, i64, i64, i64}  ; busy, unclaimed, finished, sleepers, function, args, units, shares, threads
@ef_job = global %Job zeroinitializer, align 64
@ef_mutex = global [128 x i8] zeroinitializer, align 64
@ef_wakeup = global [128 x i8] zeroinitializer, align 64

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

; Calls function(args, first, last) so as to cover `units`, in at most `per_thread` shares for each thread.
define void @ef_parallel(ptr %run, ptr %function, ptr %args, i64 %units, i64 %per_thread) {
entry:
  %threads_at = getelementptr i64, ptr %run, i64 {THREADS}
  %threads = load i64, ptr %threads_at
  %most = mul i64 %threads, %per_thread
  %shares = call i64 @llvm.smin.i64(i64 %most, i64 %units)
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
  %sleepers_at = getelementptr %Job, ptr @ef_job, i32 0, i32 3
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
  store atomic i64 %shares, ptr %unclaimed_at seq_cst, align 8
  %sleepers = load atomic i64, ptr %sleepers_at seq_cst, align 8
  %awake = icmp eq i64 %sleepers, 0
  br i1 %awake, label %work, label %wake
wake:
  call i32 @pthread_mutex_lock(ptr @ef_mutex)
  call i32 @pthread_mutex_unlock(ptr @ef_mutex)
  call i32 @pthread_cond_broadcast(ptr @ef_wakeup)
  br label %work
work:
  call void @take_shares()
  br label %wait
wait:
  %spins = phi i64 [0, %work], [%more, %spin], [%more, %rested]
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

; A pool thread, numbered from 1. It watches for a job briefly, since they come in bursts, and then sleeps.
define ptr @ef_worker(i64 %number) {
entry:
  call i64 @flush_denormals()
  %unclaimed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 1
  %sleepers_at = getelementptr %Job, ptr @ef_job, i32 0, i32 3
  %allowed_at = getelementptr %Job, ptr @ef_job, i32 0, i32 8
  br label %watch
watch:
  %spins = phi i64 [0, %entry], [0, %work], [%more, %spin], [0, %woken]
  %unclaimed = load atomic i64, ptr %unclaimed_at acquire, align 8
  %allowed = load atomic i64, ptr %allowed_at monotonic, align 8
  %any = icmp sgt i64 %unclaimed, 0
  %invited = icmp slt i64 %number, %allowed
  %wanted = and i1 %any, %invited
  br i1 %wanted, label %work, label %spin
work:
  call void @take_shares()
  br label %watch
spin:
  {PAUSE}
  %more = add i64 %spins, 1
  %brief = icmp ult i64 %more, {SPINS}
  br i1 %brief, label %watch, label %tire
tire:
  call i32 @pthread_mutex_lock(ptr @ef_mutex)
  atomicrmw add ptr %sleepers_at, i64 1 seq_cst
  %posted = load atomic i64, ptr %unclaimed_at seq_cst, align 8
  %missed = icmp sgt i64 %posted, 0
  %hurry = and i1 %missed, %invited
  br i1 %hurry, label %woken, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr @ef_wakeup, ptr @ef_mutex)
  br label %woken
woken:
  atomicrmw sub ptr %sleepers_at, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @ef_mutex)
  br label %watch
}

; ---- Philox4x32-10, eight blocks at a time. Each word is kept in the low half of a 64-bit lane. ----

define void @ef_philox(ptr %out, i64 %seed, i64 %seed2, i64 %offset, i64 %batches) {
entry:
  %lanes = insertelement <8 x i64> poison, i64 %offset, i64 0
  %offsets = shufflevector <8 x i64> %lanes, <8 x i64> poison, <8 x i32> zeroinitializer
  %firsts = add <8 x i64> %offsets, <i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7>
  %seed_lane = insertelement <8 x i64> poison, i64 %seed, i64 0
  %keys = shufflevector <8 x i64> %seed_lane, <8 x i64> poison, <8 x i32> zeroinitializer
  %high_keys = lshr <8 x i64> %keys, splat (i64 32)
  %seed2_lane = insertelement <8 x i64> poison, i64 %seed2, i64 0
  %uppers = shufflevector <8 x i64> %seed2_lane, <8 x i64> poison, <8 x i32> zeroinitializer
  %high_uppers = lshr <8 x i64> %uppers, splat (i64 32)
  br label %test
test:
  %batch = phi i64 [0, %entry], [%next_batch, %write]
  %counters = phi <8 x i64> [%firsts, %entry], [%next_counters, %write]
  %high_counters = lshr <8 x i64> %counters, splat (i64 32)
  %more = icmp slt i64 %batch, %batches
  br i1 %more, label %round, label %done
round:
  %number = phi i32 [0, %test], [%next_number, %round]
  %a = phi <8 x i64> [%counters, %test], [%next_a, %round]
  %b = phi <8 x i64> [%high_counters, %test], [%second, %round]
  %c = phi <8 x i64> [%uppers, %test], [%next_c, %round]
  %d = phi <8 x i64> [%high_uppers, %test], [%first, %round]
  %key0 = phi <8 x i64> [%keys, %test], [%next_key0, %round]
  %key1 = phi <8 x i64> [%high_keys, %test], [%next_key1, %round]
  %low_a = and <8 x i64> %a, splat (i64 4294967295)
  %low_c = and <8 x i64> %c, splat (i64 4294967295)
  %first = mul <8 x i64> %low_a, splat (i64 3528531795)
  %second = mul <8 x i64> %low_c, splat (i64 3449720151)
  %high_first = lshr <8 x i64> %first, splat (i64 32)
  %high_second = lshr <8 x i64> %second, splat (i64 32)
  %keyed_b = xor <8 x i64> %b, %key0
  %keyed_d = xor <8 x i64> %d, %key1
  %next_a = xor <8 x i64> %high_second, %keyed_b
  %next_c = xor <8 x i64> %high_first, %keyed_d
  %next_key0 = add <8 x i64> %key0, splat (i64 2654435769)
  %next_key1 = add <8 x i64> %key1, splat (i64 3144134277)
  %next_number = add i32 %number, 1
  %again = icmp ult i32 %next_number, 10
  br i1 %again, label %round, label %write
write:
  %word0 = trunc <8 x i64> %next_a to <8 x i32>
  %word1 = trunc <8 x i64> %second to <8 x i32>
  %word2 = trunc <8 x i64> %next_c to <8 x i32>
  %word3 = trunc <8 x i64> %first to <8 x i32>
  %even = call <16 x i32> @llvm.vector.interleave2.v16i32(<8 x i32> %word0, <8 x i32> %word2)
  %odd = call <16 x i32> @llvm.vector.interleave2.v16i32(<8 x i32> %word1, <8 x i32> %word3)
  %words = call <32 x i32> @llvm.vector.interleave2.v32i32(<16 x i32> %even, <16 x i32> %odd)
  %target = getelementptr <32 x i32>, ptr %out, i64 %batch
  store <32 x i32> %words, ptr %target, align 4
  %next_batch = add i64 %batch, 1
  %next_counters = add <8 x i64> %counters, splat (i64 8)
  br label %test
done:
  ret void
}
