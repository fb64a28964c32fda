project(
  'rollq',
  'c',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: [
    'c_std=c11',
    'cpp_std=c++17',
    'buildtype=debugoptimized',
    'warning_level=2',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(
  cc.get_supported_arguments('-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla'),
  language: 'c',
)
if get_option('b_sanitize') != 'none'
  # Stop at the first report. This also spares gcc's false warnings about the code that follows one.
  add_project_arguments('-fno-sanitize-recover=all', language: ['c', 'cpp'])
  # The tests start thousands of processes, and this saves a fifth of each start.
  if cc.get_id() == 'gcc'
    quick_start = cc.get_supported_link_arguments('-static-libasan', '-static-libubsan', '-no-pie')
    add_project_link_arguments(quick_start, language: ['c', 'cpp'])
  endif
endif

root = include_directories('.')
embed = find_program('tools/embed.py')

# Each folder is a static library that lists only the folders it may use.
subdir('base')
subdir('proto')
subdir('envs')
subdir('worker')
subdir('broker')
subdir('sim')
subdir('cli')

# The last place to look at run time, so that build/rollq works outside the build's environment.
redis_server = find_program('valkey-server', 'redis-server', required: false)
build_redis = '-DROLLQ_BUILD_REDIS="@0@"'.format(redis_server.found() ? redis_server.full_path() : '')

if get_option('wheel')
  python = import('python').find_installation(pure: false)
  package_folder = python.get_install_dir() / 'rollq'
  program_folder = package_folder / 'programs'
  install_subdir('client/rollq', install_dir: python.get_install_dir())
  install_data('cli/launcher.py', install_dir: package_folder, rename: '__main__.py')
  install_subdir('configs', install_dir: get_option('datadir') / 'share/rollq')
else
  program_folder = get_option('bindir')
  subdir('tests')
endif

executable(
  'rollq',
  cli_sources,
  c_args: [
    '-DROLLQ_VERSION="@0@"'.format(meson.project_version()),
    build_redis,
  ],
  dependencies: [base, envs, sim, worker, broker],
  install: true,
  install_dir: program_folder,
)
