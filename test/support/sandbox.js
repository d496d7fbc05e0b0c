// A temporary estate with its own home, cache and registry. Nothing run in it sees the user's settings or the network.
import assert from 'node:assert/strict';
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { execa } from 'execa';
import { copyFixture, PROJECT_ROOT, readFiles, writeFiles } from './files.js';
import { findProgram, needProgram } from './programs.js';
import { Registry } from './registry.js';
import { skipOnWindows, WINDOWS } from './windows.js';

export const MAIN = join(PROJECT_ROOT, 'dist/cli/main.cjs');

const open = new Set();

export function closeSandboxes() {
  return Promise.all([...open].map((sandbox) => sandbox.close()));
}

function windowsEnvironment({ bin, home, tmp }) {
  const { SystemRoot, ComSpec, PATHEXT, NODE_OPTIONS } = process.env;
  const programs = [process.execPath, findProgram('git.exe'), ComSpec];
  return {
    PATH: [bin, ...programs.map((path) => dirname(path))].join(delimiter),
    USERPROFILE: home,
    APPDATA: join(home, 'AppData', 'Roaming'),
    LOCALAPPDATA: join(home, 'AppData', 'Local'),
    TEMP: tmp,
    TMP: tmp,
    SystemRoot,
    ComSpec,
    PATHEXT,
    NODE_OPTIONS,
  };
}

export class Sandbox {
  /** Appended to the CLI configuration, after the registry's `host` blocks. */
  cliConfig = '';

  /** `files` is a fixture folder's name, or a map of paths to contents. Sandboxes close when the test run ends. */
  static async create(files = {}) {
    const sandbox = new Sandbox();
    sandbox.root = realpathSync(mkdtempSync(join(tmpdir(), 'tofu-migrate-test-')));
    for (const name of ['estate', 'home', 'bin', 'tmp']) mkdirSync((sandbox[name] = join(sandbox.root, name)));
    sandbox.registry = await Registry.start();
    sandbox.env = {
      PATH: [sandbox.bin, dirname(process.execPath), '/usr/bin', '/bin'].join(delimiter),
      HOME: sandbox.home,
      TMPDIR: sandbox.tmp,
      XDG_CACHE_HOME: join(sandbox.home, 'cache'),
      TF_CLI_CONFIG_FILE: join(sandbox.home, 'cli.tfrc'),
      CHECKPOINT_DISABLE: '1',
      AWS_EC2_METADATA_DISABLED: 'true',
      // Results name their day, and two that are compared may be from either side of midnight.
      SOURCE_DATE_EPOCH: '1790000000',
      GIT_CONFIG_NOSYSTEM: '1',
      GIT_ALLOW_PROTOCOL: 'file',
      NO_COLOR: '1',
      ...(WINDOWS && windowsEnvironment(sandbox)),
    };
    if (typeof files === 'string') copyFixture(files, sandbox.estate);
    else sandbox.write(files);
    open.add(sandbox);
    return sandbox;
  }

  async close() {
    open.delete(this);
    await this.registry.close();
    rmSync(this.root, { recursive: true, force: true });
  }

  /** Puts a real program on this sandbox's PATH, or skips the test. `test` is mocha's `this`. */
  install(test, name, version) {
    const path = needProgram(test, name, version);
    rmSync(join(this.bin, name), { force: true });
    symlinkSync(path, join(this.bin, name));
    return path;
  }

  /** Offers a real `hashicorp/TYPE` provider in both public registries, or skips the test. */
  offerProvider(test, type, version, options = {}) {
    const binary = needProgram(test, `terraform-provider-${type}`, version);
    return this.registry.addProvider(`hashicorp/${type}`, version, { binary, ...options });
  }

  path(...names) {
    return join(this.estate, ...names);
  }

  write(files) {
    writeFiles(this.estate, files);
  }

  read(path) {
    return readFileSync(this.path(path), 'utf8');
  }

  files() {
    return readFiles(this.estate);
  }

  /** Starts a program in the estate, or in `cwd` below it. It never rejects: look at `exitCode`. */
  run(program, args, { cwd = '.', env, ...options } = {}) {
    if (program === 'sh' || program === 'bash') skipOnWindows('shell');
    // A program that is still running must never find it empty, or it would ask the public registry.
    const config = join(this.home, 'cli.tfrc');
    writeFileSync(`${config}.new`, this.registry.cliConfig() + this.cliConfig);
    renameSync(`${config}.new`, config);
    const stdin = options.input === undefined ? 'ignore' : 'pipe';
    const environment = { env: { ...this.env, ...env }, extendEnv: false };
    if (WINDOWS && env?.NODE_OPTIONS) environment.env.NODE_OPTIONS += ` ${this.env.NODE_OPTIONS}`;
    return execa(program, args, { cwd: this.path(cwd), ...environment, stdin, reject: false, all: true, ...options });
  }

  /** Like `run`, for a step that must succeed. */
  async must(program, args, options) {
    const result = await this.run(program, args, options);
    assert.equal(result.exitCode, 0, `${program} ${args.join(' ')}\n${result.all ?? result.message}`);
    return result;
  }

  cli(args, options) {
    return this.run(process.execPath, [MAIN, ...args], options);
  }

  /** Runs the product with `--json`, and gives its document with `exitCode` and `stderr` added. */
  async json(args, options) {
    const split = args.includes('--') ? args.indexOf('--') : args.length;
    const { stdout, stderr, exitCode } = await this.cli(args.toSpliced(split, 0, '--json'), options);
    assert.match(stdout, /^\{/, stderr);
    return { ...JSON.parse(stdout), exitCode, stderr };
  }
}
