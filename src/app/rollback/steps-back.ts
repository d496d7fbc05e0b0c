// What to do by hand when a moved state has changed at its new place, and is to go back all the same.
import { isAbsolute } from 'node:path';
import { OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { shellWord } from '../../core/prose.js';
import type { PulledState } from '../../engine/pulled-state.js';
import { commandAt, initAt } from '../../report/move-state.js';
import { rewrittenProviders } from '../../state/terraform-addresses.js';
import { digestOf, holdTheSame } from '../move-state/content.js';
import { typeOf } from '../move-state/places.js';
import type { MoveRecord } from '../move-state/records.js';

const FILE = '~/moved.tfstate';

/** A sentence, and the commands that go with it. */
type ManualStep = readonly [string, ...string[]];

/** None when the source can take over as it is. `source` is undefined where it has no state. */
export function stepsBack(record: MoveRecord, moved: PulledState, source: PulledState | undefined): string[] {
  const { workspace, from, to, lock, digests } = record;
  const isCopied = source !== undefined && holdTheSame(source, moved);
  const providers = from.engine === 'terraform' ? rewrittenProviders(isCopied ? source : moved) : [];
  if (isCopied && providers.length === 0) return [];
  if (!isCopied && source && digestOf(source) !== digests.at(-1))
    return [
      `${workspace}: ${from.address} and ${to.address} have both changed since the move, so neither may replace the other. Stop its runners, and compare the two with "state pull". This command goes on once both hold the same.`,
    ];

  // HCP refuses a write by another version than that of its own runs.
  const write = (command: string, words: string): string =>
    commandAt(from, `state ${command} ${from.hcp ? '-ignore-remote-version ' : ''}${words}`);
  const repairs = providers.map((each) =>
    write('replace-provider', `-auto-approve ${OPENTOFU_REGISTRY}/${each} ${TERRAFORM_REGISTRY}/${each}`),
  );
  const unlock = from.hcp || lock === undefined ? [] : [commandAt(from, `force-unlock -force ${shellWord(lock)}`)];
  const there = `In ${workspace} of another checkout, from before the move, run:`;
  const file = from.address.slice('local:'.length);
  const fetch: ManualStep[] =
    typeOf(from) === 'local' && !isAbsolute(file) ? [[`Copy ${file} from that checkout to this one.`]] : [];
  const steps: ManualStep[] = isCopied
    ? [[there, initAt(from), ...repairs], ...fetch, ['Run this command again.']]
    : [
        ['Stop its runners.'],
        [`In ${workspace}, delete .terraform and run:`, initAt(to), `${commandAt(to, 'state pull')} > ${FILE}`],
        ...(from.hcp ? [[`In HCP, discard the queued runs of ${from.hcp.name}, and then unlock it.`] as const] : []),
        [there, initAt(from), ...unlock, write('push', FILE), ...repairs],
        ...fetch,
        [`Delete ${FILE}, which holds the state's secrets, and run this command again.`],
      ];
  return [
    isCopied
      ? `${workspace}: ${from.address} is current, but has OpenTofu's provider addresses, for which Terraform would install the newest versions.`
      : `${workspace}: ${to.address} has changed since the move, and now has serial ${moved.serial}. To go back all the same:`,
    ...steps.flatMap(([sentence, ...commands], at) => [
      `  ${at + 1}. ${sentence}`,
      ...commands.map((command) => `       ${command}`),
    ]),
  ];
}
