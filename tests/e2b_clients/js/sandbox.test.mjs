// One file, since each costs a start of Node.js and of the client.
import assert from 'node:assert/strict'
import { createHash, randomBytes, randomUUID } from 'node:crypto'
import { test } from 'node:test'

import { e2b, eventually, newest, spawn } from './client.mjs'

const { Sandbox } = e2b
const newTest = newest ? test : () => {}
const oldTest = newest ? () => {} : test

const output = async (sandbox, ...args) => (await sandbox.commands.run(...args)).stdout.trimEnd()
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000
const isPaused = async (sandbox) => (await sandbox.getInfo()).state === 'paused'
const ids = (infos) => infos.map((info) => info.sandboxId)
const sha256 = (data) => createHash('sha256').update(data).digest('hex')

test('create, inspect and kill', async (t) => {
  const sandbox = await spawn(t, { metadata: { a: 'b' }, envs: { A: 'set' }, timeoutMs: 100_000 })
  assert.equal(await output(sandbox, 'echo $A'), 'set')
  const info = await Sandbox.getFullInfo(sandbox.sandboxId)
  assert.deepEqual([info.templateId, info.state, info.metadata], ['base', 'running', { a: 'b' }])
  assert.ok(Math.abs((await secondsLeft(sandbox)) - 100) < 30)
  await sandbox.setTimeout(1000_000)
  assert.ok(Math.abs((await secondsLeft(sandbox)) - 1000) < 30)
  const [sample] = await sandbox.getMetrics()
  assert.equal(sample.memTotal, info.memoryMB * 2 ** 20)
  assert.ok(sandbox.getHost(80).startsWith(`80-${sandbox.sandboxId}.localhost:`))

  assert.equal(await Sandbox.kill(sandbox.sandboxId), true)
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false)
  assert.equal(await sandbox.isRunning(), false)
  await assert.rejects(sandbox.getInfo(), e2b.NotFoundError)
  const gone = newest ? e2b.SandboxNotRunningError : e2b.NotFoundError
  await assert.rejects(sandbox.commands.run('true'), gone)
})

test('a wrong key, and a missing template', async () => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(48)}` }), e2b.AuthenticationError)
  await assert.rejects(Sandbox.create('no-such-image'), /no-such-image/)
})

test('list, pause and connect', async (t) => {
  const metadata = { 'a key/é': `50% & a=b+c ${randomUUID()}` }
  const first = await spawn(t, { metadata })
  const second = await spawn(t, { metadata })
  const pages = Sandbox.list({ query: { metadata }, limit: 1 })
  assert.deepEqual(ids(await pages.nextItems()), [second.sandboxId])
  assert.ok(pages.hasNext && pages.nextToken)
  assert.deepEqual(ids(await pages.nextItems()), [first.sandboxId])
  assert.ok(!pages.hasNext)

  assert.equal(await first.betaPause(), true)
  assert.equal(await first.betaPause(), false)
  const paused = Sandbox.list({ query: { metadata, state: ['paused'] } })
  assert.deepEqual(ids(await paused.nextItems()), [first.sandboxId])
  assert.equal(await output(await Sandbox.connect(first.sandboxId), 'echo back'), 'back')
})

oldTest('betaCreate', async (t) => {
  const sandbox = await Sandbox.betaCreate({ autoPause: true, timeoutMs: 1000 })
  t.after(() => sandbox.kill())
  await eventually(() => isPaused(sandbox))
  assert.equal(await output(await sandbox.connect(), 'echo back'), 'back')
})

newTest('waking, forks, snapshots and network rules', async (t) => {
  const sandbox = await spawn(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
  await sandbox.pause()
  await sandbox.files.write('/root/file', 'text')
  assert.ok(!(await isPaused(sandbox)))

  const [copy] = await sandbox.fork()
  t.after(() => copy.kill())
  assert.equal(await copy.files.read('/root/file'), 'text')
  const { snapshotId } = await sandbox.createSnapshot()
  const snapshots = await sandbox.listSnapshots().nextItems()
  assert.deepEqual(snapshots.map((each) => each.snapshotId), [snapshotId])
  const restored = await Sandbox.create(snapshotId)
  assert.equal(await restored.files.read('/root/file'), 'text')
  await restored.kill()
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true)

  await sandbox.updateNetwork({ allowOut: ['example.org'], denyOut: [e2b.ALL_TRAFFIC] })
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, ['example.org'])
})

newTest('refusals', async (t) => {
  await assert.rejects(Sandbox.create({ mcp: { fetch: {} } }), /400: .*mcp/)
  await assert.rejects(e2b.Volume.create('name'), /volumes/i)
  await assert.rejects(e2b.Secret.create('name', 'value'), /secrets/i)
  const sandbox = await spawn(t)
  await assert.rejects(sandbox.updateNetwork({ denyOut: ['203.0.113.0/24'] }), /denyOut/)
})

test('commands', async (t) => {
  const sandbox = await spawn(t)
  const options = { user: 'daemon', cwd: '/etc', envs: { A: 'é' } }
  assert.equal(await output(sandbox, 'echo $(whoami) $PWD $A', options), 'daemon /etc é')
  await assert.rejects(sandbox.commands.run('echo no >&2; exit 3'), { exitCode: 3, stderr: 'no\n' })
  await assert.rejects(sandbox.commands.run('sleep 600', { timeoutMs: 300 }), e2b.TimeoutError)
  await eventually(async () => (await sandbox.commands.list()).length === 0)
  assert.equal((await output(sandbox, 'seq 500000')).split('\n').length, 500000)

  const first = await sandbox.commands.run('head -n 1', { background: true, stdin: true })
  await first.disconnect()
  assert.deepEqual((await sandbox.commands.list()).map((info) => info.pid), [first.pid])
  const again = await sandbox.commands.connect(first.pid)
  await sandbox.commands.sendStdin(first.pid, 'hello\n')
  assert.equal((await again.wait()).stdout, 'hello\n')

  const killed = await sandbox.commands.run('sleep 600', { background: true })
  assert.equal(await killed.kill(), true)
  await assert.rejects(killed.wait(), { exitCode: -1 })
  assert.equal(await sandbox.commands.kill(killed.pid), false)
})

test('the end of a sandbox is not an exit code', async (t) => {
  const sandbox = await spawn(t)
  const command = await sandbox.commands.run('sleep 600', { background: true })
  await sandbox.kill()
  await assert.rejects(command.wait(), (error) => !(error instanceof e2b.CommandExitError))
})

newTest('streamed input', async (t) => {
  const sandbox = await spawn(t)
  const command = await sandbox.commands.run('cat', { background: true, stdin: true })
  const stream = sandbox.commands.streamInput(command.pid)
  await stream.send('one ')
  await eventually(() => command.stdout === 'one ')
  await stream.send(Buffer.from('two '))
  await stream.close()
  await command.sendStdin('three')
  await command.closeStdin()
  assert.equal((await command.wait()).stdout, 'one two three')
})

test('a terminal', async (t) => {
  const sandbox = await spawn(t)
  let shown = ''
  const onData = (data) => void (shown += Buffer.from(data))
  let terminal = await sandbox.pty.create({ rows: 24, cols: 80, onData })
  await sandbox.pty.resize(terminal.pid, { rows: 30, cols: 100 })
  await sandbox.pty.sendInput(terminal.pid, Buffer.from('stty size\n'))
  await eventually(() => shown.includes('30 100'))
  if (newest) {
    await terminal.disconnect()
    terminal = await sandbox.pty.connect(terminal.pid, { onData })
    const stream = sandbox.pty.streamInput(terminal.pid)
    await stream.send('echo is $((6 * 7))\n')
    await eventually(() => shown.includes('is 42'))
    await stream.close()
  }
  assert.equal(await sandbox.pty.kill(terminal.pid), true)
  await assert.rejects(terminal.wait(), e2b.CommandExitError)
})

test('reading and writing', async (t) => {
  const { files } = await spawn(t)
  assert.equal((await files.write('a/é.txt', 'héllo')).path, '/root/a/é.txt')
  assert.equal(await files.read('a/é.txt'), 'héllo')
  await assert.rejects(files.read('/missing'), e2b.NotFoundError)
  await files.write('/empty', '')
  assert.equal(await files.read('/empty'), '')

  const data = randomBytes(3 << 20)
  const uploads = [[new Blob([data])], [new Blob([data]).stream()]]
  if (newest) {
    uploads.push([new Blob([data]), { useOctetStream: true }], [new Blob([data]), { gzip: true }])
  }
  for (const upload of uploads) {
    await files.write('/big', '')
    await files.write('/big', ...upload)
    assert.equal(sha256(await files.read('/big', { format: 'bytes' })), sha256(data))
  }
  assert.equal((await files.read('/big', { format: 'blob' })).size, data.length)
  const streamed = await new Response(await files.read('/big', { format: 'stream' })).bytes()
  assert.equal(sha256(streamed), sha256(data))

  const names = ['a b', 'say "hi"', 'é漢字', 'a;b=c', '100%', 'a\\b']
  const entries = names.map((name) => ({ path: `/odd/${name}`, data: name }))
  await (newest ? files.writeFiles(entries) : files.write(entries))
  for (const { path, data } of entries) assert.equal(await files.read(path), data)
})

test('folders', async (t) => {
  const { files } = await spawn(t)
  assert.equal(await files.makeDir('/top/a'), true)
  assert.equal(await files.makeDir('/top/a'), false)
  await files.write('/top/file', 'text', { user: 'daemon' })
  assert.equal((await files.rename('/top/file', '/top/a/moved')).name, 'moved')
  const info = await files.getInfo('/top/a/moved')
  assert.deepEqual([info.type, info.size, info.owner], ['file', 4, 'daemon'])
  assert.ok(Math.abs(info.modifiedTime - Date.now()) < 60_000)
  const paths = (await files.list('/top', { depth: 2 })).map((entry) => entry.path)
  assert.deepEqual(paths.sort(), ['/top/a', '/top/a/moved'])
  await files.remove('/top')
  assert.equal(await files.exists('/top'), false)
})

test('watching', async (t) => {
  const sandbox = await spawn(t)
  await sandbox.files.makeDir('/w/deep')
  const events = []
  const onEvent = (event) => void events.push(`${event.type} ${event.name}`)
  const watch = await sandbox.files.watchDir('/w', onEvent, { recursive: true })
  await sandbox.commands.run('echo > /w/deep/file; rm /w/deep/file')
  await eventually(() => events.includes('remove deep/file'))
  assert.deepEqual(events, ['create deep/file', 'write deep/file', 'remove deep/file'])
  await watch.stop()
  await assert.rejects(sandbox.files.watchDir('/missing', onEvent), e2b.NotFoundError)
})

test('signed URLs', async (t) => {
  const sandbox = await spawn(t)
  const body = new FormData()
  body.append('file', new Blob(['text']), 'name')
  const url = await sandbox.uploadUrl('/tmp/a é', { useSignatureExpiration: 600 })
  assert.equal((await fetch(url, { method: 'POST', body })).status, 200)
  assert.equal(await (await fetch(await sandbox.downloadUrl('/tmp/a é'))).text(), 'text')
  const expired = await sandbox.downloadUrl('/tmp/a é', { useSignatureExpiration: -10 })
  assert.equal((await fetch(expired)).status, 401)
})

newTest('git', async (t) => {
  const sandbox = await spawn(t)
  const { git } = sandbox
  await git.configureUser('A. Tester', 'tester@example.org')
  await git.setConfig('init.defaultBranch', 'main')
  assert.equal(await git.getConfig('user.name'), 'A. Tester')
  await git.init('/origin', { bare: true })
  await git.init('/one')
  await git.remoteAdd('/one', 'origin', '/origin')
  assert.equal(await git.remoteGet('/one', 'origin'), '/origin')
  await sandbox.files.write('/one/file', 'one')
  await git.add('/one')
  await git.commit('/one', 'first')
  await git.push('/one', { remote: 'origin', branch: 'main' })

  await git.clone('/origin', { path: '/two' })
  await git.createBranch('/two', 'side')
  await sandbox.files.write('/two/file', 'two')
  await git.add('/two')
  await git.reset('/two', { mode: 'mixed' })
  await git.restore('/two', { paths: ['file'] })
  await git.checkoutBranch('/two', 'main')
  await git.deleteBranch('/two', 'side')
  await git.pull('/two')
  assert.deepEqual((await git.branches('/two')).branches, ['main'])
  assert.ok((await git.status('/two')).isClean)
  await git.dangerouslyAuthenticate({ username: 'me', password: 'word', host: 'git.example.org' })
  assert.match(await sandbox.files.read('.git-credentials'), /me:word@git\.example\.org/)
})
