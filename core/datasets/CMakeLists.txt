target_sources(tensorwell_core PRIVATE
  dataset.cc
  internal/overlap.cc
  internal/plan_json.cc
  internal/plan_reader.cc
  internal/shard_file.cc
  internal/shard_finder.cc
  internal/share_run.cc
  plan.cc
)
