// The release of E2B's client that test_other_clients.py chose.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'

for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL', 'E2B_API_KEY', 'E2B_DOMAIN']) {
  assert.ok(process.env[name], `without ${name} the client might reach E2B itself`)
}

const release = process.env.DSEC_TEST_E2B_CLIENT
export const e2b = createRequire(`${process.env.DSEC_TEST_E2B_MODULES}/`)(`e2b-${release}`)
export const newest = release === 'newest'

// A sandbox that ends with the test `t`.
export async function spawn(t, options) {
  const sandbox = await e2b.Sandbox.create(options)
  t.after(() => sandbox.kill())
  return sandbox
}

export async function eventually(check) {
  const deadline = Date.now() + 20_000
  while (!(await check())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${check}`)
    await sleep(20)
  }
}
