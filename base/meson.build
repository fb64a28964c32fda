base_libraries = [
  cc.find_library('m', required: false),
  dependency('hiredis'),
  dependency('jansson'),
  dependency('libcurl'),
  dependency('libmicrohttpd'),
  dependency('libutf8proc'),
  dependency('libuv'),
  dependency('libzmq'),
  dependency('msgpack-c', 'msgpack'),
  dependency('openssl'),
]

# Parsing one small file needs no optimisation, and toml++ compiles far faster without it.
toml_shim = static_library(
  'toml',
  'toml.cpp',
  include_directories: root,
  dependencies: [dependency('tomlplusplus').partial_dependency(includes: true), base_libraries],
  override_options: ['optimization=0', 'debug=false'],
)

base = declare_dependency(
  include_directories: root,
  dependencies: base_libraries,
  link_with: static_library(
    'base',
    'buf.c',
    'channel.c',
    'chat.c',
    'curve.c',
    'document.c',
    'error.c',
    'fields.c',
    'file.c',
    'http.c',
    'httpd.c',
    'json.c',
    'log.c',
    'loop.c',
    'mem.c',
    'pack.c',
    'redis.c',
    'redis_url.c',
    'resp.c',
    'rng.c',
    'sha256.c',
    'text.c',
    'zsock.c',
    include_directories: root,
    dependencies: base_libraries,
    link_with: toml_shim,
  ),
)
