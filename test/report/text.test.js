import assert from 'node:assert/strict';
import { stripVTControlCharacters } from 'node:util';
import { mergeResults } from '#src/plan/merge.js';
import { asApplied, inEstate } from '#src/plan/result.js';
import { table, widthOf } from '#src/report/layout.js';
import { renderDiffs, renderFindings, renderText } from '#src/report/text.js';
import { blocker, change, finding, largeResult, PLAIN, result, workspace } from './samples.js';

const headings = (text) => text.match(/^(Can|What|How|Diffs|Result|Totals|Good).*/gm);
const unwrapped = (text) => text.replace(/\s+/g, ' ');
const said = (fields) => unwrapped(renderText(result(fields), PLAIN));

describe('the text report', () => {
  const large = largeResult(140);

  it('answers the questions of a dry run in order', () => {
    const questions = [
      'Can we move?',
      'What blocks us?',
      'What will change?',
      'What is one-way?',
      'What stays manual?',
    ];
    const text = renderText(large, PLAIN);
    assert.deepEqual(headings(text), [...questions, 'Diffs', 'What still runs Terraform?']);
    assert.match(text, /Partly\. 137 of 140 workspaces are ready; 3 are blocked\./);
    assert.match(text, /Zero drift/);
    assert.match(text, /^ +2 +46 +teams\/t000\/database/m);
    assert.deepEqual(headings(renderText(result({ workspaces: [workspace('.')] }), PLAIN)), questions);
  });

  it('shows the same finding, and the same edit, once with a count', () => {
    const text = renderText(large, PLAIN);
    assert.equal(text.match(/required-version · 137 workspaces/g).length, 1);
    assert.equal(text.match(/^\+ {2}required_version/gm).length, 1);
    assert.match(text, /11 more hashes/);
  });

  it('leaves nothing out with --verbose', () => {
    const text = renderText(large, { ...PLAIN, verbose: true });
    for (const { file } of large.changes) assert.ok(text.includes(file), file);
    assert.doesNotMatch(text, /\d more/);
  });

  for (const width of [60, 80, 120]) {
    it(`fits ${width} columns, apart from the lines of diffs, and colour changes no text`, () => {
      for (const each of [large, { ...large, command: 'scan' }, { ...asApplied(large, 'run'), command: 'batch' }]) {
        const text = renderText(each, { color: false, width });
        assert.deepEqual(
          text.split('\n').filter((line) => line.length > width && !/^[-+]/.test(line)),
          [],
        );
        const colored = renderText(each, { color: true, width });
        assert.notEqual(colored, text);
        assert.equal(stripVTControlCharacters(colored), text);
      }
    });
  }

  it('aligns and wraps wide characters in tables', () => {
    const lines = table(
      [
        ['Path', 'N'],
        ['環境/本番', '1'],
        ['環境'.repeat(20), '2'],
      ],
      { color: false, width: 30 },
    );
    assert.deepEqual(lines.map(widthOf), [30, 30, 30, 26, 26, 2]);
  });

  it('names the lowest target that clears the most blockers', () => {
    const findings = [
      blocker('a', 'x', { clearedBy: '1.10.0' }),
      blocker('b', 'y', { clearedBy: '1.11.0' }),
      blocker('c', 'y'),
    ];
    assert.match(
      said({ findings }),
      /--target 1\.11\.0 is the lowest that clears 2 of the 3 blockers, and frees 1 workspace\./,
    );
    assert.doesNotMatch(said({ findings: [blocker('c', 'y')] }), /lowest/);
  });

  it('says where the target came from, and when it is newer than the known releases', () => {
    assert.match(said({ target: '1.99.0', targetOrigin: 'config' }), /from tofu-migrate\.toml.*1\.99\.0 is newer than/);
    assert.doesNotMatch(said({}), /newer than/);
  });

  it('claims zero drift only of versions that are known', () => {
    const version = (before, after) => ({
      versions: [{ workspace: '.', kind: 'provider', address: 'a/b', before, after }],
    });
    assert.match(said(version('1.0.0', '2.0.0')), /Drift: 1 version changes/);
    assert.match(said(version()), /drift cannot be ruled out/);
    assert.doesNotMatch(said(version()) + said(version('1.0.0', '2.0.0')), /Zero drift/);
  });

  it('does not say yes while something blocks', () => {
    assert.match(said({ workspaces: [workspace('a', { status: 'blocked' })] }), /Not yet\. 0 of 1 workspace is ready/);
    assert.match(said({ workspaces: [workspace('a')], findings: [blocker('x', 'm', { workspaces: [] })] }), /Partly/);
  });

  it('gives a scan its inventory with deployments', () => {
    const deployments = [{ workspace: 'a', cliWorkspace: 'prod', backendConfig: ['token=abc'] }];
    assert.match(
      said({ command: 'scan', workspaces: [workspace('a')], deployments }),
      /a ready s3 1\.6\+ prod \+ token=\(hidden\)/,
    );
  });

  it('ends a run with what changed, what remains and how to undo it', () => {
    const text = renderText(asApplied(large, 'run'), PLAIN, 'my infra');
    assert.deepEqual(headings(text).slice(2), [
      'What changed?',
      'What is one-way?',
      'What remains by hand?',
      'What still runs Terraform?',
      'How to undo it',
    ]);
    assert.match(text, /tofu-migrate rollback 'my infra'/);
  });

  it('closes a batch with a table for its estates', () => {
    const batch = (estate, ...workspaces) => inEstate(result({ command: 'batch', applied: true, workspaces }), estate);
    const failed = workspace('b', { status: 'failed', reason: 'Its plans differ.' });
    const merged = mergeResults([
      batch('one', workspace('a', { status: 'migrated' }), failed),
      batch('two', workspace('.', { status: 'blocked' })),
    ]);
    assert.match(
      said(merged),
      /Migrated Blocked Failed Not run All 1 1 1 0 one 1 0 1 0 two 0 1 0 0 .* one\/b failed Its plans differ\./,
    );
  });

  it('tells why deployments differ, and what a pass proves', () => {
    const differences = [
      { kind: 'resource', address: 'random_pet.a', before: 'no-op', after: 'update', attributes: ['length'] },
    ];
    const deployments = [
      { workspace: 'a', cliWorkspace: 'blue', result: 'different', differences },
      { workspace: 'b', cliWorkspace: 'default', result: 'identical', claim: 'empty-plan' },
    ];
    const text = said({ workspaces: [workspace('a'), workspace('b')], deployments });
    assert.match(text, /a \(blue\) random_pet\.a: no-op → update \(length\) .* nothing was compared with Terraform/);
    assert.doesNotMatch(text, /Yes\./);
  });

  it('names the engines that were compared', () => {
    const deployments = [{ workspace: 'a', cliWorkspace: 'default', result: 'identical', claim: 'same-plan' }];
    const verified = { workspaces: [workspace('a')], deployments };
    assert.match(said(verified), /Both engines plan the same/);
    assert.match(said({ ...verified, command: 'modernize' }), /OpenTofu plans the same before and after/);
  });

  it('gives no commands to run inside the wizard or a commit', () => {
    assert.doesNotMatch(renderText(large, { ...PLAIN, part: 'wizard' }), /^Next/m);
    const wave = {
      ...asApplied(large, 'run'),
      workspaces: [workspace('a', { status: 'migrated' }), workspace('b', { status: 'skipped' })],
    };
    assert.doesNotMatch(renderText(wave, { ...PLAIN, part: 'commit' }), /rollback|^Next|not part of this run/m);
  });

  it('renders findings and diffs on their own', () => {
    assert.equal(
      renderFindings([finding('r', 'a'), finding('r', 'b')], PLAIN),
      '  ▲ About r  [r · 2 workspaces]\n    This is r.\n      a/main.tf:2\n      b/main.tf:2\n',
    );
    assert.equal(renderDiffs([change('f', 'a\r\n', 'b\r\n')], PLAIN), '── f  +1 -1\n@@ -1,1 +1,1 @@\n-a\n+b\n');
  });
});
