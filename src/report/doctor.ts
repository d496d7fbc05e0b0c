import { groupBy } from '../core/collections.js';
import { count } from '../core/prose.js';
import { paint, wrap, type TextStyle } from './layout.js';
import { printable } from './printable.js';

export interface Check {
  readonly section: 'programs' | 'configuration' | 'providers' | 'credentials' | 'runs';
  readonly subject: string;
  /** A `problem` will stop a migration, and makes `doctor` exit 1. */
  readonly status: 'ok' | 'note' | 'warning' | 'problem';
  /** Whole sentences. Never the value of a credential. */
  readonly message: string;
  /** Text to copy, shown as it is. */
  readonly snippet?: string | undefined;
}

export function checksIn(
  section: Check['section'],
): (status: Check['status'], subject: string, message: string, snippet?: string) => Check {
  return (status, subject, message, snippet) => ({ section, subject, status, message, snippet });
}

const TITLES: Record<Check['section'], string> = {
  programs: 'Programs',
  configuration: 'CLI configuration',
  providers: 'Registries and mirrors',
  credentials: 'Credentials',
  runs: 'Runs',
};
const TONES = { ok: 'good', note: 'quiet', warning: 'caution', problem: 'bad' } as const;
const INDENT = ' '.repeat('  warning  '.length);

function linesOf({ subject, status, message, snippet }: Check, style: TextStyle): string[] {
  const [first = '', ...rest] = wrap(`${subject}: ${message}`, style.width, INDENT);
  return [
    `  ${paint(status.padEnd(INDENT.length - 2), TONES[status], style)}${first.trimStart()}`,
    ...rest,
    ...(snippet ? printable(snippet).trimEnd().split('\n') : []).map((line) => `${INDENT}  ${line}`),
  ];
}

export function renderChecks(checks: readonly Check[], style: TextStyle): string {
  const sections = [...groupBy(checks, ({ section }) => section)].flatMap(([section, members]) => [
    paint(TITLES[section], 'strong', style),
    ...members.flatMap((check) => linesOf(check, style)),
    '',
  ]);
  const total = (wanted: Check['status']): string =>
    count(checks.filter(({ status }) => status === wanted).length, wanted);
  return [...sections, paint(`${total('problem')}, ${total('warning')}.`, 'strong', style), ''].join('\n');
}
