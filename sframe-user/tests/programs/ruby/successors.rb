# Compiles, runs and frees functions of one shape, so that each may get its predecessor's addresses.
$stderr.puts 'ready'
$stdin.gets
300.times do |n|
  source = format("class C%04d; [1].each { Process.ppid }; end", (n + 1) / 2)
  eval(source, nil, format('s%04d.rb', n / 2))
  GC.start
  GC.compact if n % 50 == 49
end
