# Has RDoc document a part of Ruby's own library, so many times.
require 'rdoc/rdoc'
require 'tmpdir'

$stderr.reopen(File::NULL)
sources = %w[net optparse.rb uri].map { |it| File.join(RbConfig::CONFIG['rubylibdir'], it) }
Integer(ARGV[0]).times do
  Dir.mktmpdir { |folder| RDoc::RDoc.new.document(['--quiet', '--op', "#{folder}/html", *sources]) }
end
