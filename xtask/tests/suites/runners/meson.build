project('runners', 'c')
exit = executable('exit', 'exit.c', build_by_default: false)

test('passes [a]', exit)
test('fails', exit, args: '3')
test('will_fail', exit, args: '1', should_fail: true)
test('skips', exit, args: '77')
test('slow', exit, env: ['DELAY=2'], timeout: 1)
test('hangs', exit, env: ['DELAY=600'], is_parallel: false)
