// A name for this process that it can leave on disk, and by which a later run can tell that it has ended.
import fs from 'node:fs';
import { hostname } from 'node:os';
import { codeOf } from '../core/errors.js';

export interface MarkedProcess {
  readonly pid: number;
  readonly host: string;
  /** `unknown` on another machine or in another container, where its number means something else. */
  readonly state: 'running' | 'ended' | 'unknown';
}

const MARK = /^([1-9]\d{0,8})@([^@]+)(?:@(\d+))?$/;

function thisHost(): string {
  return encodeURIComponent(hostname()) || 'localhost';
}

/** Containers can share a host name and a directory, and still number their processes apart. Only Linux has one. */
function pidNamespace(): string | undefined {
  try {
    return /\d+/.exec(fs.readlinkSync('/proc/self/ns/pid'))?.[0];
  } catch {
    return undefined;
  }
}

function hasEnded(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}

/** `PID@HOST`, and on Linux `PID@HOST@NAMESPACE`. It is a valid file name on every system. */
export function ownMark(): string {
  return [process.pid, thisHost(), pidNamespace()].filter((part) => part !== undefined).join('@');
}

/** Undefined for text that is no mark. */
export function processMarked(mark: string): MarkedProcess | undefined {
  const [, number, host, namespace] = MARK.exec(mark) ?? [];
  if (number === undefined || host === undefined) return undefined;
  const pid = Number(number);
  const isHere = host === thisHost() && (namespace === undefined || namespace === pidNamespace());
  return { pid, host, state: !isHere ? 'unknown' : hasEnded(pid) ? 'ended' : 'running' };
}
