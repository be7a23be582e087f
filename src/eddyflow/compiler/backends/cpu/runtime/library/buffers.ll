; Buffers. Sizes are rounded up to one of four classes per doubling, and freed ones are kept for reuse.
;
; A buffer has a 64-byte header: [0] reference count, [1] end of its data, [2] size class, [3] kind,
; [4] the next free buffer or a Python object, [5] what malloc gave. Kind 0 is plain data, kind 1 holds slots,
; and kind 2 stands for a Python object, which may be an array that lends its data. A slot is a word that holds one counted reference, or null.

declare i32 @madvise(ptr, i64, i32)

@ef_memory_limit = global i64 9223372036854775807
@ef_memory_held = global i64 0
%Pool = type {i64, i64, [254 x ptr]}  ; a lock, the bytes kept, and a list of free buffers for each size class
@ef_pools = global [{POOLS} x %Pool] zeroinitializer, align 64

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
  %buffer = call ptr @take_from(ptr %pool, i64 %class)
  ret ptr %buffer
}

define internal ptr @take_from(ptr %pool, i64 %class) {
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

; Before the system is asked for `wanted` bytes, it gets as much back from a large cache, the largest buffers first.
; So the process holds little more than it has needed at one time, and a run that repeats asks for nothing.
define internal void @trim_cache(i64 %wanted) {
entry:
  %cached_at = getelementptr %Pool, ptr @ef_pools, i64 0, i32 1
  br label %test
test:
  %class = phi i64 [253, %entry], [%class, %release], [%smaller, %next]
  %left = phi i64 [%wanted, %entry], [%less, %release], [%left, %next]
  %cached = load atomic i64, ptr %cached_at monotonic, align 8
  %bytes = call i64 @bytes_of(i64 %class)
  %is_large = icmp ugt i64 %cached, {SPARE_CACHED}
  %owes = icmp sgt i64 %left, 0
  %is_common = icmp ugt i64 %class, {LAST_SMALL_CLASS}
  %both = and i1 %is_large, %owes
  %more = and i1 %both, %is_common
  br i1 %more, label %take, label %done
take:
  %buffer = call ptr @take_from(ptr @ef_pools, i64 %class)
  %none = icmp eq ptr %buffer, null
  br i1 %none, label %next, label %release
next:
  %smaller = sub i64 %class, 1
  br label %test
release:
  call void @give_back(ptr %buffer, i64 %bytes)
  %less = sub i64 %left, %bytes
  br label %test
done:
  ret void
}

define internal void @give_back(ptr %buffer, i64 %bytes) {
  atomicrmw sub ptr @ef_memory_held, i64 %bytes monotonic
  %block_at = getelementptr i64, ptr %buffer, i64 5
  %block = load ptr, ptr %block_at
  call void @free(ptr %block)
  ret void
}

; Gives a buffer of this class from `old` (null, or what malloc gave for one of `old_bytes`), or null.
define internal ptr @from_system(ptr %old, i64 %old_bytes, i64 %class) {
  %bytes = call i64 @bytes_of(i64 %class)
  %growth = sub i64 %bytes, %old_bytes
  call void @trim_cache(i64 %growth)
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
  %is_huge = icmp uge i64 %bytes, 4194304
  br i1 %is_huge, label %advise, label %leave
advise:  ; Linux's MADV_HUGEPAGE, which spares page faults and misses of the TLB. Other systems refuse it.
  %page = call ptr @llvm.ptrmask.p0.i64(ptr %block, i64 -4096)
  call i32 @madvise(ptr %page, i64 %padded, i32 14)
  br label %leave
leave:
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
  %fits = icmp ule i64 %more, %most
  %is_modest = icmp ule i64 %bytes, {SPARE_CACHED}
  %room = and i1 %fits, %is_modest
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
  call void @give_back(ptr %buffer, i64 %bytes)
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
; Python may refer to data that it has lent.
define internal i1 @is_alone(ptr %slot, ptr %cell) {
entry:
  %buffer = load ptr, ptr %slot
  %empty = icmp eq ptr %buffer, null
  br i1 %empty, label %no, label %origin
origin:
  %kind_at = getelementptr i64, ptr %buffer, i64 3
  %kind = load i64, ptr %kind_at
  %is_lent = icmp eq i64 %kind, {PYTHON}
  br i1 %is_lent, label %no, label %count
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

; Gives a variable a value. A cell is a slot, the address of the data and a version. Small values, values that are
; part of something much larger, and those that no buffer owns, are copied. Gives null if there is no memory.
define ptr @ef_write(ptr %cell, ptr %slot, ptr %data, i64 %bytes) {
entry:
  %held = alloca ptr
  call void @next_version(ptr %cell)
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
