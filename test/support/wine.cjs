// Preloaded into every Node under Wine, to make up for what Wine 8 does unlike Windows.
const { ChildProcess } = require('node:child_process');
const fs = require('node:fs');
const Module = require('node:module');
const { Socket } = require('node:net');
const { basename, dirname } = require('node:path');

// A socket with a keep-alive time cannot connect.
Socket.prototype.setKeepAlive = function () {
  return this;
};

// For a hidden window Wine starts a console host, which doubles the cost of each program that a test runs.
const { spawn } = ChildProcess.prototype;
ChildProcess.prototype.spawn = function (options) {
  return spawn.call(this, { ...options, windowsHide: false });
};

// Wine reports a symlink as made, and makes nothing. Windows without Developer Mode refuses.
fs.symlinkSync = () => {
  throw Object.assign(new Error('EPERM: operation not permitted, symlink'), { code: 'EPERM' });
};
Module.syncBuiltinESMExports();

// Each `stat` is several calls to Wine's server, and finding modules took most of every run. So Node's two loaders,
// and nothing else, answer from one listing of each directory.
const binding = process.binding('fs');
const { internalModuleStat } = binding;
const { readdirSync } = fs;
const listings = new Map();
binding.internalModuleStat = (path) => {
  const directory = dirname(path);
  if (!/^(\\\\\?\\)?Z:/.test(path)) return internalModuleStat(path);
  if (!listings.has(directory))
    listings.set(directory, internalModuleStat(directory) === 1 ? readdirSync(directory, { withFileTypes: true }) : []);
  const entry = listings.get(directory).find(({ name }) => name === basename(path));
  if (entry?.isSymbolicLink()) return internalModuleStat(path);
  return entry ? Number(entry.isDirectory()) : -1;
};
const { emitWarning } = process;
process.emitWarning = () => {};
Module._stat = binding.internalModuleStat;
process.emitWarning = emitWarning;
