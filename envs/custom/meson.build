envs_sources += files(
  'answers.c',
  'custom.c',
  'dataset.c',
  'grading.c',
  'number.c',
  'prompt.c',
  'template.c',
  'toolbox.c',
)
