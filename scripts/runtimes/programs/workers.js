// Worker threads that share memory and pass messages, and libuv's pool under crypto, zlib and files.
const assert = require('node:assert');
const crypto = require('node:crypto');
const fs = require('node:fs/promises');
const zlib = require('node:zlib');
const { execFile } = require('node:child_process');
const { once } = require('node:events');
const { promisify } = require('node:util');
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');

const WORKERS = 16, LAPS = 20, JOBS = 128;

function takeTurns({ index, turn }) {
  for (let mine = index; mine < WORKERS * LAPS; mine += WORKERS) {
    for (let now; (now = Atomics.load(turn, 0)) !== mine; ) Atomics.wait(turn, 0, now);
    Atomics.add(turn, 0, 1);
    Atomics.notify(turn, 0);
  }
  parentPort.on('message', (number) => parentPort.postMessage(number * index));
}

async function usePool(job) {
  const recipe = [`job ${job}`, 'salt', 100, 4096, 'sha256'];
  const key = await promisify(crypto.pbkdf2)(...recipe);
  await fs.writeFile(`${job}.gz`, await promisify(zlib.gzip)(key));
  const stored = await promisify(zlib.gunzip)(await fs.readFile(`${job}.gz`));
  assert.deepStrictEqual(stored, crypto.pbkdf2Sync(...recipe));
}

async function question(worker, index) {
  for (let number = 0; number < LAPS; number++) {
    worker.postMessage(number);
    assert.deepStrictEqual(await once(worker, 'message'), [number * index]);
  }
}

async function main() {
  const turn = new Int32Array(new SharedArrayBuffer(4));
  const workers = Array.from({ length: WORKERS }, (_, index) => new Worker(__filename, { workerData: { index, turn } }));
  await Promise.all([...workers.map(question), ...Array.from({ length: JOBS }, (_, job) => usePool(job))]);
  assert.strictEqual(Atomics.load(turn, 0), WORKERS * LAPS);
  assert.strictEqual((await promisify(execFile)('echo', ['child'])).stdout, 'child\n');
  console.log('settled');
  await once(process.stdin.resume(), 'end');
  await Promise.all(workers.map((worker) => worker.terminate()));
  console.log('finished');
}

if (isMainThread) main();
else takeTurns(workerData);
