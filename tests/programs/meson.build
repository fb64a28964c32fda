# Small programs through which the system tests reach parts that no command shows on their own.
foreach name : ['call_tools', 'read_rows']
  executable(name, name + '.c', dependencies: envs)
endforeach
