; What Python does to slots and cells. Each is one call, since a signal handler may run between any two.

declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare ptr @PyCapsule_GetContext(ptr)
declare i32 @PyCapsule_SetContext(ptr, ptr)
declare void @Py_IncRef(ptr)

define internal void @end_guard(ptr %capsule) {
  %slot = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %holder = call ptr @PyCapsule_GetContext(ptr %capsule)
  call void @ef_drop(ptr %slot)
  call void @Py_DecRef(ptr %holder)
  ret void
}

; A Python object that empties `slot` when it goes, and until then keeps `holder`, in whose memory the slot lies.
define ptr @ef_guard(ptr %holder, ptr %slot) {
  %capsule = call ptr @PyCapsule_New(ptr %slot, ptr null, ptr @end_guard)
  %failed = icmp eq ptr %capsule, null
  br i1 %failed, label %done, label %keep
keep:
  call void @Py_IncRef(ptr %holder)
  call i32 @PyCapsule_SetContext(ptr %capsule, ptr %holder)
  br label %done
done:
  ret ptr %capsule
}

; Makes an empty slot stand for a Python object. Gives null if there is no memory.
define ptr @ef_box(ptr %slot, ptr %object) {
  %data = call ptr @ef_alloc(ptr %slot, i64 0, i64 {PYTHON})
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %fill
fill:
  call void @Py_IncRef(ptr %object)
  %buffer = load ptr, ptr %slot
  %object_at = getelementptr i64, ptr %buffer, i64 4
  store ptr %object, ptr %object_at
  br label %done
done:
  ret ptr %data
}

; Gives a variable the `data` of an array, with no copy until it is written. Gives null if there is no memory.
define ptr @ef_lend(ptr %cell, ptr %array, ptr %data) {
  %held = alloca ptr
  %box = call ptr @ef_box(ptr %held, ptr %array)
  %failed = icmp eq ptr %box, null
  br i1 %failed, label %done, label %swap
swap:
  call void @ef_clear_cell(ptr %cell)
  %owner = load ptr, ptr %held
  store ptr %owner, ptr %cell
  %data_at = getelementptr ptr, ptr %cell, i64 1
  store ptr %data, ptr %data_at
  br label %done
done:
  ret ptr %box
}

; Makes the empty slot `target` refer to a variable's value, and gives its data.
define ptr @ef_read(ptr %target, ptr %cell) {
  call void @ef_share(ptr %target, ptr %cell)
  %data_at = getelementptr ptr, ptr %cell, i64 1
  %data = load ptr, ptr %data_at
  ret ptr %data
}

; As ef_read, after giving the variable a copy of its own if its value is shared. Gives null if there is no memory.
define ptr @ef_own_cell(ptr %target, ptr %cell, i64 %bytes) {
  call void @next_version(ptr %cell)
  %data_at = getelementptr ptr, ptr %cell, i64 1
  %old = load ptr, ptr %data_at
  %data = call ptr @ef_own(ptr %cell, ptr %old, i64 %bytes, i64 {PLAIN}, ptr null)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %share
share:
  store ptr %data, ptr %data_at
  call void @ef_share(ptr %target, ptr %cell)
  br label %done
done:
  ret ptr %data
}

define void @ef_clear_cell(ptr %cell) {
  call void @next_version(ptr %cell)
  call void @ef_drop(ptr %cell)
  %data_at = getelementptr ptr, ptr %cell, i64 1
  store ptr null, ptr %data_at
  ret void
}
