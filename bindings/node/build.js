// Compiles the addon when the package is installed. Node-API needs only the headers that come with
// Node, so nothing is downloaded.
'use strict';
const {execFileSync} = require('node:child_process');
const {readdirSync} = require('node:fs');
const path = require('node:path');

const root = path.join(__dirname, '../..');
const native = path.join(__dirname, 'native');
const includes = [path.join(root, 'include'), path.join(root, 'src'),
                  path.join(process.execPath, '../../include/node')];
const sources = readdirSync(native).filter((name) => name.endsWith('.c'));

/** @param {string | undefined} text */
const words = (text) => text?.split(/\s+/).filter(Boolean) ?? [];
const [compiler = 'cc', ...compilerFlags] = words(process.env.CC);

try {
  execFileSync(compiler, [
    ...compilerFlags, '-std=gnu11', '-O3', '-D_GNU_SOURCE', '-fPIC', '-fvisibility=hidden',
    '-fno-tree-slp-vectorize', '-fstack-protector-strong', ...words(process.env.CFLAGS),
    ...includes.map((folder) => `-I${folder}`), ...sources.map((name) => path.join(native, name)),
    path.join(root, 'src/liblifeguard.c'), '-o', path.join(__dirname, 'lifeguard.node'), '-shared',
    // Another liblifeguard in the process must not take the place of this one.
    '-Wl,-Bsymbolic', '-pthread', ...words(process.env.LDFLAGS), '-lsodium',
  ], {stdio: 'inherit'});
} catch {
  console.error('lifeguard-limiter needs a C compiler and the headers of libsodium and Node. On ' +
                'Debian, install gcc, libc6-dev and libsodium-dev, and with its nodejs libnode-dev.');
  process.exitCode = 1;
}
