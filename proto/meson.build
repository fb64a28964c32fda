scripts_h = custom_target(
  input: [
    'scripts/announce.lua',
    'scripts/broker.lua',
    'scripts/commit.lua',
    'scripts/common.lua',
    'scripts/create.lua',
    'scripts/inspect.lua',
    'scripts/rewind.lua',
  ],
  output: 'lua.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)

proto = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'proto',
    'ledger.c',
    'record.c',
    'settings.c',
    'store.c',
    'wire.c',
    scripts_h,
    dependencies: base,
  ),
)
