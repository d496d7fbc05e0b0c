import { groupBy } from '../core/collections.js';
import { count, listOf } from '../core/prose.js';
import type { Result } from '../plan/result-schema.js';
import { paint, wrap, type TextStyle } from './layout.js';
import { printable } from './printable.js';

export interface DoctorCheck {
  readonly section: 'programs' | 'configuration' | 'providers' | 'credentials' | 'runs' | 'stores';
  readonly subject: string;
  /** A `problem` will stop a migration, and makes `doctor` exit 1. */
  readonly status: 'ok' | 'note' | 'warning' | 'problem';
  /** Whole sentences. Never the value of a credential. */
  readonly message: string;
  /** Text to copy, shown as it is. */
  readonly snippet?: string | undefined;
}

export function checksIn(
  section: DoctorCheck['section'],
): (status: DoctorCheck['status'], subject: string, message: string, snippet?: string) => DoctorCheck {
  return (status, subject, message, snippet) => ({ section, subject, status, message, snippet });
}

export type WriteProbe = NonNullable<Result['writeProbes']>[number];

const CHECKSUM_ADVICE =
  'If the store refuses checksums, set skip_s3_checksum = true, as "migrate --accept s3-checksum" does, and probe again.';

export function probeCheck(probe: WriteProbe): DoctorCheck {
  const { backend, workspaces, result, scratch = '', locks, step, reason, detail, left } = probe;
  const unlocked = locks ? '' : ' The backend is not set to lock.';
  const failed = step === 'init' ? 'open' : (step ?? '');
  const verdicts: Record<WriteProbe['result'], [DoctorCheck['status'], string]> = {
    passed: ['ok', `tofu wrote, ${locks ? 'locked, ' : ''}read and removed ${scratch}.${unlocked}`],
    planned: ['note', `tofu would write, ${locks ? 'lock, ' : ''}read and remove ${scratch}.${unlocked}`],
    failed: ['problem', `tofu could not ${failed} ${scratch}.`],
    refused: ['problem', 'Not probed.'],
    interrupted: ['warning', 'The probe was interrupted, and nothing of it is left.'],
    skipped: ['note', 'Not probed.'],
    unknown: ['problem', 'Not probed.'],
  };
  const [status, verdict] = verdicts[result];
  const mayBeChecksum = backend === 's3' && /StatusCode:\s+(400|501)|checksum|sha256/i.test(detail ?? '');
  const sentences = [
    verdict,
    reason,
    mayBeChecksum && (step === 'write' || step === 'lock') && CHECKSUM_ADVICE,
    left && `Delete what may be left: ${listOf(left)}.`,
  ];
  const subject = `${backend} of ${listOf(workspaces, 3)}`;
  return { section: 'stores', subject, status, message: sentences.filter(Boolean).join(' '), snippet: detail };
}

const TITLES: Record<DoctorCheck['section'], string> = {
  programs: 'Programs',
  configuration: 'CLI configuration',
  providers: 'Registries and mirrors',
  credentials: 'Credentials',
  runs: 'Runs',
  stores: 'State stores',
};
const TONES = { ok: 'good', note: 'quiet', warning: 'caution', problem: 'bad' } as const;
const INDENT = ' '.repeat('  warning  '.length);

function linesOf({ subject, status, message, snippet }: DoctorCheck, style: TextStyle): string[] {
  const [first = '', ...rest] = wrap(`${subject}: ${message}`, style.width, INDENT);
  return [
    `  ${paint(status.padEnd(INDENT.length - 2), TONES[status], style)}${first.trimStart()}`,
    ...rest,
    ...(snippet ? printable(snippet).trimEnd().split('\n') : []).map((line) => `${INDENT}  ${line}`),
  ];
}

export function renderChecks(checks: readonly DoctorCheck[], style: TextStyle): string {
  const sections = [...groupBy(checks, ({ section }) => section)].flatMap(([section, members]) => [
    paint(TITLES[section], 'strong', style),
    ...members.flatMap((check) => linesOf(check, style)),
    '',
  ]);
  const total = (wanted: DoctorCheck['status']): string =>
    count(checks.filter(({ status }) => status === wanted).length, wanted);
  return [...sections, paint(`${total('problem')}, ${total('warning')}.`, 'strong', style), ''].join('\n');
}
