envs_sources += files(
  'answers.c',
  'custom.c',
  'dataset.c',
  'grading.c',
  'judge.c',
  'number.c',
  'prompt.c',
  'python_reward.c',
  'template.c',
  'toolbox.c',
  'verdict.c',
)
