import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'

import { e2b, newest } from './client.mjs'

const { Sandbox, Template } = e2b

async function outputOf(template, command) {
  const sandbox = await Sandbox.create(template)
  try {
    return (await sandbox.commands.run(command)).stdout
  } finally {
    await sandbox.kill()
  }
}

test('a template is built, used and tagged', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'dsec-template-'))
  t.after(() => rm(folder, { recursive: true }))
  await mkdir(join(folder, 'app'))
  await writeFile(join(folder, 'app/a.txt'), 'a\n')
  const alias = `js-${randomUUID()}`
  const template = Template({ fileContextPath: folder })
    .fromBaseImage()
    .copy('app', '/app')
    .setUser('user')
    .runCmd('echo building')
    .setStartCmd('whoami > /tmp/up', 'test -s /tmp/up')
  const lines = []
  await Template.build(template, { alias, onBuildLogs: (entry) => lines.push(entry.message) })
  assert.ok(lines.includes('building'))
  assert.equal(await outputOf(alias, 'cat /app/a.txt /tmp/up'), 'a\nuser\n')
  await assert.rejects(
    Template.build(Template().fromBaseImage().runCmd('exit 3'), { alias }),
    /exit status 3/,
  )
  if (!newest) return

  assert.ok(await Template.exists(alias))
  await Template.assignTags(alias, ['v1', 'v2'])
  await Template.removeTags(alias, 'v2')
  assert.deepEqual((await Template.getTags(alias)).map(({ tag }) => tag).sort(), ['default', 'v1'])
  assert.ok(await Sandbox.deleteSnapshot(alias))
  assert.ok(!(await Template.exists(alias)))
})

if (newest) {
  test('a snapshot is made, used, listed and deleted', async (t) => {
    const sandbox = await Sandbox.create()
    t.after(() => sandbox.kill())
    await sandbox.files.write('/state', 'kept')
    const snapshot = await sandbox.createSnapshot()
    assert.equal(await outputOf(snapshot.snapshotId, 'cat /state'), 'kept')
    assert.deepEqual(await sandbox.listSnapshots().nextItems(), [snapshot])
    assert.ok(await Sandbox.deleteSnapshot(snapshot.snapshotId))
  })
}
