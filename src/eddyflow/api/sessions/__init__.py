"""Running graphs: sessions, devices and the profiler."""
