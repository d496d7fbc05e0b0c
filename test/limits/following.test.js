import assert from 'node:assert/strict';
import { join } from 'node:path';
import { z } from 'zod';
import { templateReads } from '#src/app/verify/plan-inputs.js';
import { found as foundFact } from '#src/core/fact.js';
import { unconfirms } from '#src/core/finding.js';
import { shortened } from '#src/core/prose.js';
import { maskSecrets } from '#src/core/secrets.js';
import { PrivateCopy } from '#src/engine/private-copy.js';
import { deploymentsOf } from '#src/estate/deployments/discover.js';
import { HcpApi } from '#src/hcp/api.js';
import { open, scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { DOUBLING } from './doubling.js';

const stores = (key) => `terraform {\n  backend "s3" {\n    bucket = "states"\n    key = "${key}"\n  }\n}\n`;
const ESTATE = { 'app/main.tf': stores('app.tfstate'), 'net/main.tf': stores('net.tfstate') };
const times = (amount, make) => Array.from({ length: amount }, (_, at) => make(at));

async function findingsIn(files, id = 'limit-passed', choices = {}) {
  const { findings } = await scan(await Sandbox.create({ ...ESTATE, ...files }), choices);
  return findings.filter(({ rule }) => rule.id === id);
}

describe('passing a limit on what is followed', () => {
  it('unconfirms the workspace of a command behind too many wrappers', async () => {
    const script = (wrappers) => ({ 'deploy.sh': `cd app\n${'nice '.repeat(wrappers)}terraform plan\n` });
    assert.deepEqual(await findingsIn(script(8)), []);
    const [found] = await findingsIn(script(9));
    assert.match(found.message, /limit of 8 wrappers and variables/);
    assert.deepEqual([found.file, found.workspaces], ['deploy.sh', ['app']]);
    assert.ok(unconfirms(found));
  });

  it('says when a job uses too many variables as commands', async () => {
    const values = (to, from) => times(13, () => `${to}=$${from}\n`).join('');
    const script = `A=terraform\n${values('B', 'A')}${values('C', 'B')}${values('D', 'C')}${values('E', 'D')}$E fmt\n`;
    assert.match((await findingsIn({ 'deploy.sh': script }))[0].message, /20000 uses of variables/);
  });

  it("says when GitLab's references lead too far", async () => {
    const jobs = times(12, (at) => `.j${at}:\n  script: !reference [.j${at + 1}, script]\n`).join('');
    const text = `${jobs}.j12:\n  script: [terraform plan]\nplan:\n  script: !reference [.j0, script]\n`;
    assert.match((await findingsIn({ '.gitlab-ci.yml': text }))[0].message, /10 levels of !reference/);
  });

  const choices = (name) => times(30, (at) => `${name}=${name}${at}\n`).join('');
  const chain = times(1001, (at) => `V${at}=\n`).join('');
  for (const [limit, files] of Object.entries({
    '10000 characters': { 'deploy.sh': DOUBLING['shell variables'](40)['deploy.sh'].replace('cd app', 'cd $V40') },
    '500 possible values': { 'deploy.sh': `${choices('A')}${choices('B')}cd $A/$B\nterraform plan\n` },
    '1000 variables': { 'deploy.sh': `${chain}cd app${times(1001, (at) => `$V${at}`).join('')}\nterraform plan\n` },
  })) {
    it(`notes a word past ${limit}`, async () => {
      const [found] = await findingsIn(files);
      assert.ok(found.message.includes(`limit of ${limit}`), found.message);
      assert.equal(found.severity, 'note');
    });
  }

  it('asks for an image behind too many variables to be changed by hand', async () => {
    const variables = times(5, (at) => `  V${at}: $V${at + 1}\n`).join('');
    const text = `variables:\n${variables}  V5: hashicorp/terraform:1.5.7\nplan:\n  image: $V0\n  script: [terraform plan]\n`;
    const { findings } = await scan(await Sandbox.create({ ...ESTATE, '.gitlab-ci.yml': text }));
    assert.ok(findings.some(({ message }) => message.includes('through more than 4 variables')));
  });

  it('does not list a part of the deployments as if it were all', async () => {
    const values = (name) => times(46, (at) => `${name}=${name}${at}\n`).join('');
    const script = `${values('A')}${values('B')}terraform workspace select "$A-$B"\nterraform plan\n`;
    const files = { ...ESTATE, 'app/deploy.sh': script, 'app/by-hand.sh': 'terraform plan -var a=b\n' };
    const { estate, settings } = await open(await Sandbox.create(files));
    const doubts = deploymentsOf(estate, settings).flatMap(({ doubt }) => doubt?.reason ?? []);
    assert.match(doubts.join(), /deploy\.sh.* passes the limit of 2000 combinations/);
  });

  it('notes a line that is too long to search for reads of a state', async () => {
    const files = { 'read.sh': `aws s3 cp s3://states/app.tfstate - | jq . # ${'x'.repeat(2000)}\n` };
    const [found] = await findingsIn(files, 'limit-passed', { steps: ['encryption'], key: 'env:KEY' });
    assert.deepEqual([found.file, found.severity], ['read.sh', 'note']);
  });

  it('makes up no mock for a long list', async () => {
    const unit = (index) => ({
      'net/terragrunt.hcl': '',
      'app/terragrunt.hcl': `dependency "net" {\n  config_path = "../net"\n}\ninputs = { id = dependency.net.outputs.ids[${index}] }\n`,
      'check.sh': 'terragrunt run-all validate\n',
    });
    assert.ok((await findingsIn(unit(63), 'terragrunt-mock-outputs'))[0].fix);
    const [found] = await findingsIn(unit(64), 'terragrunt-mock-outputs');
    assert.match(found.message, /more than 64 elements/);
    assert.equal(found.fix, undefined);
  });

  it('names a directory that is too crowded to be in the copy, when an engine misses a file', async () => {
    const sandbox = await Sandbox.create({
      'above/estate/main.tf': '',
      ...Object.fromEntries(times(1000, (at) => [`above/${at}.tfvars`, ''])),
    });
    const copy = new PrivateCopy(sandbox.path('above/estate'), join(sandbox.root, 'copy'), join(sandbox.root, 'copy'));
    assert.match(copy.explained('Given variables file ../1.tfvars does not exist.'), /above, because .* 1000 entries/);
    assert.equal(copy.explained('Invalid value'), 'Invalid value');
  });

  it('sees that a template reads a file, however far into an expression', () => {
    for (const before of [`a = "${'x'.repeat(5000)}"`, 'a = { b = 1 }', 'a = "}"', 'a = "\\"}"', 'a = "${b}"'])
      assert.ok(templateReads(`" \${jsonencode({ ${before}, c = file("c") })}`), before);
    assert.ok(templateReads('%{ if a == "${file("a")}" }'));
    for (const text of ['${a} file("a")', '${f({ a = "{" })} file("a")', '${"file(a)"}'])
      assert.ok(!templateReads(text), text);
  });

  it('hides a token of any length in a URL', () => {
    for (const length of [200, 201, 5000])
      assert.doesNotMatch(maskSecrets(`git clone https://ci:${'Zq7'.repeat(length).slice(-length)}@git.test/a`), /Zq7/);
  });

  it('names the limit when a list from HCP Terraform has too many pages', async () => {
    const listOf = (pages) => {
      const api = new HcpApi(undefined, 'hcp.test', new URL('https://hcp.test/api/v2/'));
      let number = 0;
      api.get = async () =>
        foundFact({ data: [++number], meta: { pagination: { 'next-page': number < pages ? number + 1 : null } } });
      return api.all('the workspaces', 'workspaces', z.number());
    };
    assert.equal((await listOf(1000)).value.length, 1000);
    assert.match((await listOf(1001)).reason, /limit of 1000 pages/);
  });

  it('marks a text that was cut', () => {
    assert.deepEqual([shortened('abc', 3), shortened('abcd', 3)], ['abc', 'abc…']);
  });
});
