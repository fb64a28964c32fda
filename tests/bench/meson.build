# The C programs of ./run bench.
foreach name : ['floor', 'stand_ins']
  executable(name, name + '.c', dependencies: worker)
endforeach
