add_library(convserve_scheduler batcher.cc costs.cc engine.cc)
target_link_libraries(convserve_scheduler PUBLIC convserve_runtime Threads::Threads)
