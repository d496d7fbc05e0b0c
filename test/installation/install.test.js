import assert from 'node:assert/strict';
import { cpSync, readdirSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { useDemoMirror } from '../support/demo.js';
import { PROJECT_ROOT } from '../support/files.js';
import { FULL } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { skipOnWindows } from '../support/windows.js';
import { offerLockedPackages } from './npm-registry.js';

const NOT_SOURCE = ['.git', '.engines', 'node_modules', 'dist'];

describe('installed outside the checkout', function () {
  this.timeout(900_000);
  let sandbox, source, inSource;

  // Packing deletes and rebuilds dist/, so it gets a copy of the project.
  beforeEach(async () => {
    skipOnWindows('npm under Wine has neither the cache nor the esbuild that packing needs');
    sandbox = useDemoMirror(await Sandbox.create('demo'));
    await offerLockedPackages(sandbox);
    source = join(sandbox.root, 'source');
    inSource = { cwd: '../source' };
    for (const name of readdirSync(PROJECT_ROOT).filter((each) => !NOT_SOURCE.includes(each))) {
      cpSync(join(PROJECT_ROOT, name), join(source, name), { recursive: true, verbatimSymlinks: true });
    }
  });
  afterEach(() => sandbox?.close());

  async function assertInstallsAndMigrates(...operands) {
    const prefix = join(sandbox.root, 'global prefix');
    await sandbox.must('npm', ['install', '--global', '--prefix', prefix, ...operands], { cwd: '..' });
    rmSync(source, { recursive: true });
    const command = join(prefix, 'bin', 'tofu-migrate');
    assert.ok(realpathSync(command).startsWith(prefix));

    const before = sandbox.files();
    await sandbox.must(command, ['migrate', '--offline', '--yes']);
    assert.match(sandbox.read('envs/prod/.terraform.lock.hcl'), /registry\.opentofu\.org\/hashicorp\/aws/);
    assert.match(sandbox.read('.github/workflows/terraform.yml'), /opentofu\/setup-opentofu/);
    await sandbox.must(command, ['rollback', '--yes']);
    assert.deepEqual(sandbox.files(), before);
    assert.match((await sandbox.must(command, ['encrypt', 'enable', '--help'])).stdout, /--key/);
  }

  it('migrates an estate, from the tarball of npm pack', async () => {
    symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(source, 'node_modules'), 'junction');
    // Building is left to the git route, which packs too.
    cpSync(join(PROJECT_ROOT, 'dist/cli'), join(source, 'dist/cli'), { recursive: true });
    const { stdout } = await sandbox.must('npm', ['pack', '--json', '--ignore-scripts'], inSource);
    const [{ filename, files }] = JSON.parse(stdout);
    const shipped = /^(dist\/cli\/|schema\/|(oclif\.manifest|package)\.json$|README\.md$|LICENSE$)/;
    assert.deepEqual(
      files.filter(({ path }) => !shipped.test(path)),
      [],
    );
    await assertInstallsAndMigrates(join(source, filename));
  });

  if (FULL) {
    it('migrates an estate, from a git URL', async () => {
      const author = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
      for (const args of [['init'], ['add', '.'], [...author, 'commit', '-m', 'Release']]) {
        await sandbox.must('git', args, inSource);
      }
      await assertInstallsAndMigrates('--install-links', `git+${pathToFileURL(source)}`);
    });
  }
});
