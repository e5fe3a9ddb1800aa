add_library(convserve_scheduler batcher.cc engine.cc)
target_link_libraries(convserve_scheduler PUBLIC convserve_runtime Threads::Threads)
