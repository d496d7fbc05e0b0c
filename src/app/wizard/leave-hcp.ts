// The wizard's way into `move-state`, for an estate that keeps states in HCP Terraform.
import { backendType } from '../../core/backends.js';
import { count, listOf } from '../../core/prose.js';
import type { WorkspaceResult } from '../../plan/result.js';
import { printableLine } from '../../report/printable.js';
import { byWave, waveLabel } from '../../report/waves.js';
import { moveAtlantis } from '../../steps/move-state/atlantis.js';
import { confirm, input, select } from '../../ui/prompts.js';
import { pickWorkspaces } from '../../ui/workspace-picker.js';
import { readDestination } from '../move-state/plan.js';
import type { Choices } from '../settings.js';
import {
  askKey,
  askTarget,
  globsChoosing,
  isEncryptionTyped,
  problemIn,
  type NextCommand,
  type QuestionContext,
} from './questions.js';

const EXAMPLE = `  backend "s3" {
    bucket       = "states"
    key          = "{workspace}.tfstate"
    region       = "us-east-1"
    use_lockfile = true
  }`;

/** Undefined when no selected state is in HCP, or the user keeps them there. */
export async function askToLeaveHcp(asking: QuestionContext): Promise<NextCommand | undefined> {
  const { flags, stage, terminal } = asking;
  const selected = stage.status.workspaces.filter(({ status }) => status !== 'skipped');
  const hosted = selected.filter(({ backend }) => backendType(backend).hosted);
  if (hosted.length === 0 || flags.steps) return undefined;
  const leaves = await select(`${count(hosted.length, 'workspace uses', 'workspaces use')} HCP Terraform. Leave it?`, [
    {
      value: true,
      name: 'Yes: move the states to another backend, and to OpenTofu',
      short: 'Yes',
      description: 'This runs "move-state", which rehearses on copies, shows its plan and asks first.',
    },
    {
      value: false,
      name: 'Not now: migrate the files, and keep the states there',
      short: 'Not now',
      description: 'Where HCP runs the plans, it goes on running Terraform.',
    },
  ]);
  if (!leaves) return undefined;

  const target = (await askTarget(asking))?.choices;
  const { paths, wave } = await askWhichLeave(hosted, flags);
  terminal.say('Write the new backend in a file. {workspace} stands for the name in HCP, {path} for the directory:');
  terminal.show(`\n${EXAMPLE}\n\n`);
  const problemWith = problemIn((file) => readDestination(file.trim()));
  const to = (await input('The file:', 'backend.hcl', problemWith)).trim();
  // `move-state` would also take selected workspaces of other backends, so it is told which.
  const selection = paths.length < selected.length && selectionFor(paths, asking);
  const choices = { ...target, ...selection, ...(await askForAtlantis(asking)), key: await askKeyOnTheWay(asking) };
  return { command: 'move-state', choices, flags: { to, wave } };
}

async function askWhichLeave(
  hosted: readonly WorkspaceResult[],
  flags: Choices,
): Promise<{ paths: readonly string[]; wave?: string }> {
  const paths = hosted.map(({ path }) => path);
  if (flags.include ?? flags.exclude ?? paths.length < 2) return { paths };
  const [next, later] = byWave(hosted);
  const waves = next && later ? [next] : [];
  const answer = await select('Which workspaces?', [
    ...waves.map((members) => ({
      value: 'wave',
      name: printableLine(`The next wave: ${waveLabel(members[0])} (${count(members.length, 'workspace')})`),
      description: printableLine(
        listOf(
          members.map(({ path }) => path),
          3,
        ),
      ),
    })),
    { value: 'all', name: `All ${paths.length}` },
    { value: 'some', name: 'Let me choose' },
  ]);
  if (answer === 'wave' && next) return { paths, wave: waveLabel(next[0]) };
  return { paths: answer === 'all' ? paths : await pickWorkspaces('Workspaces:', paths) };
}

function selectionFor(paths: readonly string[], { everyWorkspace, settings }: QuestionContext): Choices {
  const { include, exclude } = globsChoosing(paths, everyWorkspace);
  const excluded = [...settings.exclude, ...exclude];
  return { include, exclude: excluded.length > 0 ? excluded : undefined };
}

async function askForAtlantis({ flags, settings: { accept, ignore } }: QuestionContext): Promise<Choices> {
  if ([...accept, ...ignore].includes(moveAtlantis.id)) return {};
  const isWanted = await confirm('Write Atlantis projects for what HCP has run until now?');
  return isWanted ? { accept: [...(flags.accept ?? []), moveAtlantis.id] } : {};
}

async function askKeyOnTheWay({ flags, settings, terminal }: QuestionContext): Promise<string | undefined> {
  // Then `move-state` encrypts whatever is answered here.
  const isDecided = settings.steps.includes('encryption');
  const question = 'Encrypt the states, so that the new backend never holds plaintext?';
  if (!isDecided && !((await confirm(question, flags.key !== undefined)) && (await isEncryptionTyped(terminal))))
    return undefined;
  return flags.key ?? askKey(terminal, settings.key);
}
