test('pipeline/kills',
  executable('pipeline_kills', 'test_kills.c', dependencies: [support_dep, weir_dep]),
  env: {'PIPELINE': pipeline.full_path()},
  depends: pipeline,
  timeout: 600,
)
