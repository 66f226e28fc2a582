// Opens store files, and chooses the file of middleware that is given no store.
'use strict';
const {createHash} = require('node:crypto');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const {getEnvironmentData, setEnvironmentData} = require('node:worker_threads');
const {native} = require('./native.js');

/** @type {Map<string, WeakRef<object>>} */
const openFiles = new Map();

/** `node app` and `node app.js` run the same script. */
function mainScript() {
  try {
    return require.resolve(process.argv[1]);
  } catch {
    return process.argv[1];
  }
}

// This is the same in all workers of an application. A thread gets it from its parent, because
// process.argv there names the thread's own script.
const APPLICATION = String(getEnvironmentData('lifeguard-limiter') ?? `${mainScript()}\0${process.cwd()}`);
setEnvironmentData('lifeguard-limiter', APPLICATION);

/**
 * An application may have hundreds of limiters, so those of one file share its mapping.
 * @param {string} file
 * @param {number} size
 * @param {boolean} hasClock
 */
function openFile(file, size, hasClock) {
  if (file.includes('://') || file.includes('\0')) {
    throw new RangeError('store is the path of a file; for Redis, give a client and not a URL');
  }
  const identity = () => {
    const about = fs.statSync(file, {throwIfNoEntry: false, bigint: true});
    return `${about?.dev} ${about?.ino} ${hasClock}`;
  };
  let store = openFiles.get(identity())?.deref();
  if (store) return store;
  try {
    store = native.openStore(file, size, Number(hasClock));
  } catch (error) {
    if (error instanceof Error) error.message = `${file}: ${error.message}`;
    throw error;
  }
  for (const [key, reference] of openFiles) if (!reference.deref()) openFiles.delete(key);
  openFiles.set(identity(), new WeakRef(store));
  return store;
}

function defaultPath() {
  const user = process.geteuid?.();
  const folder = path.join(os.tmpdir(), `lifeguard-${user}`);
  fs.mkdirSync(folder, {mode: 0o700, recursive: true});
  const about = fs.lstatSync(folder);
  if (!about.isDirectory() || about.uid !== user || about.mode & 0o077) {
    throw new Error(
        `${folder} is not a folder that only this user can use; remove it, or give a path as store`);
  }
  return path.join(folder, createHash('sha256').update(APPLICATION).digest('hex').slice(0, 32));
}

module.exports = {openFile, defaultPath};
