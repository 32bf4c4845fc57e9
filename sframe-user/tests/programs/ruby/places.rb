# Calls getppid in places of many kinds. Before each call it prints what Ruby says of its frames.
$stdout.sync = true

def tell(locations)
  puts locations.map { |it| "#{it.label}  #{it.path}:#{it.lineno}" }.join("\t")
end

def hit
  tell(caller_locations(0)); Process.ppid
end

def pause(line)
  $stderr.puts line
  $stdin.gets
end

module Greeting
  def mixed_in = hit

  def both_ways = hit
  module_function :both_ways
end

class Box
  include Greeting
  def self.of_class = hit
  def initialize(hits = false) = (hit if hits)
  def <=>(_other) = (hit; 0)
  def method_missing(_name) = hit
  def private_way = both_ways
  def größe = hit
  define_method(:defined) { hit }
  alias other_name größe
end

def blocks
  [1].each do
    1.times do
      [1].sort_by { hit; 1 }
    end
  end
end

def handlers
  Integer('no')
rescue ArgumentError
  hit
end

def after_a_match
  'abc' =~ /b/
  [1].map { hit }
end

def escaped = -> { hit }

def deep(depth)
  return hit if depth.zero?

  deep(depth - 1)
end

def deep_through_c(depth) = depth.zero? ? hit : [depth].sum { deep_through_c(depth - 1) }

def warm(hits)
  [1, 2].each { |it| hit if hits && it == 2 }
end

eval("def long_function(x)\n#{"x += 1\n" * 900}hit\n#{"x += 1\n" * 900}end", nil, 'long.rb')

pause 'ready'
hit
Box.of_class
box = Box.new
Box.new(true)
[box, Box.new].max
box.absent
box.größe
box.other_name
box.defined
box.mixed_in
box.private_way
Greeting.both_ways
Class.new { def nameless = hit }.new.nameless
class Box; hit; end
blocks
handlers
after_a_match
escaped.call
eval('hit', binding, 'evaluated.rb', 7)
long_function(0)
2000.times { warm(false) }
warm(true)
Thread.new { blocks }.join
Fiber.new { blocks }.resume
Enumerator.new { |it| it << hit }.next
Process.wait(fork { hit; exit! })
deep_through_c(2)
pause 'paused'
deep(1000)
deep_through_c(60)
pause 'done'
