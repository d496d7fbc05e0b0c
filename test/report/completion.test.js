import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { needProgram } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';

/** What is typed, and the one word that completes it. */
const CASES = [
  ['mig', 'migrate'],
  ['migrate --dry-r', '--dry-run'],
  ['scan --format sa', 'sarif'],
  ['scan --format=mark', 'markdown'],
  ['scan . --ignore parse-e', 'parse-error'],
  ['scan inf', 'infra'],
  ['batch inf', 'infra'],
  ['report first.json inf.', 'inf.json'],
  ['completion z', 'zsh'],
];

/** For each shell, a script that prints a line of completions for each of its arguments. */
const DRIVERS = {
  bash: `source "$SCRIPT"
    for typed; do
      read -ra COMP_WORDS <<< "tofu-migrate \${typed/=/ = }"; COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
      _tofu_migrate; echo "\${COMPREPLY[*]}"
    done`,
  fish: `source $SCRIPT
    for typed in $argv; echo (complete -C "tofu-migrate $typed" | cut -f1); end`,
  // Zsh completes only in its line editor, so this one types into a terminal.
  zsh: `zmodload zsh/zpty; zpty shell "$SHELL -f -i"
    zpty -w shell 'autoload compinit; compinit -u -D; source $SCRIPT; tofu-migrate() { echo "got""<$@[-1]>" }; echo "set""up"'
    zpty -r shell seen '*setup*'
    for typed; do
      zpty -w shell "tofu-migrate $typed"$'\\t'; zpty -r shell seen '*got<*>*'; echo \${\${seen##*got<}%%>*}
    done
    zpty -d shell`,
};

describe('shell completion', () => {
  for (const [shell, driver] of Object.entries(DRIVERS)) {
    it(`completes commands, flags, values, rules and paths in ${shell}`, async function () {
      const program = needProgram(this, shell);
      const sandbox = await Sandbox.create({ 'infra/main.tf': '', 'inf.json': '' });
      const env = { SCRIPT: join(sandbox.tmp, 'completion'), SHELL: program, TERM: 'xterm' };
      writeFileSync(env.SCRIPT, (await sandbox.cli(['completion', shell])).stdout);
      writeFileSync(join(sandbox.tmp, 'driver'), driver);
      const { stdout } = await sandbox.must(program, [join(sandbox.tmp, 'driver'), ...CASES.map(([typed]) => typed)], {
        env,
        timeout: 30_000,
      });
      assert.deepEqual(
        stdout.split('\n').map((word) => word.replace(/^--format=|\/$/g, '')),
        CASES.map(([, word]) => word),
      );
    });
  }
});
