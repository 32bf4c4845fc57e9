# Makes small calls of every kind, for so many seconds of CPU time. Tests know who calls whom.
FAILURE = StandardError.new('expected')
FAILURE.set_backtrace([])

def leaf(n) = n * 31
def other_leaf(n) = -n
def plain(n) = leaf(n) + leaf(n + 1)
def through_c(n) = [n, 1].sort_by { |it| other_leaf(it) }.size
def through_regexp(n) = "some words #{n}".sub(/\d+$/) { |it| leaf(it.size).to_s }.size
def produce(n) = yield(plain(n))
def consume(n) = produce(n) { |it| other_leaf(it) }
def failing(n) = (n % 64).zero? ? raise(FAILURE) : n

def recover(n)
  failing(n)
rescue StandardError
  other_leaf(n)
end

class Box
  def initialize(n)
    @n = leaf(n)
  end

  def size = plain(@n)
end

def operate(n) = Box.new(n).size
def recurse(depth, n) = depth.zero? ? operate(n) : recurse(depth - 1, n) + 1

def round
  200.times do |n|
    through_c(n) + consume(n) + recover(n) + recurse(n % 4, n)
    through_regexp(n) if (n % 8).zero?
  end
end

def main(seconds)
  finish = Process.times.utime + seconds
  20.times { round } while Process.times.utime < finish
end

main(Float(ARGV[0]))
