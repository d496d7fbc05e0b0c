// Rewrites one lock file for OpenTofu: chooses the versions, gets their hashes, and gives the fix.
import { formatProvider, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import type { Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import type { Finding, Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { lineEndingAt } from '../../core/range.js';
import type { PinnedVersion, StepResult } from '../step.js';
import { printConstraints } from './constraints.js';
import { printLock, type ParsedLock, type LockEntry, type LockFile } from './lock-file.js';
import { needsOf, type ProviderNeeds } from './needs.js';
import { hashForPlatforms, lostPlatforms } from './platforms.js';
import {
  pinProviders,
  providersToLock,
  readOnlyFindings,
  type PinnedProvider,
  type ProviderToLock,
} from './versions.js';

export const lockIgnored: Rule = {
  id: 'lock-file',
  severity: 'error',
  title: 'tofu would ignore this lock file and choose newer providers',
  reason:
    'tofu gets providers from registry.opentofu.org, so it ignores lock entries for registry.terraform.io. OpenTofu 1.9 then upgrades every provider, and later releases upgrade every provider outside hashicorp/*. This is only a warning when the file merely lacks a provider, a platform or the current constraints.',
  example: 'provider "registry.terraform.io/yandex-cloud/yandex" {\n  version = "0.100.0"\n}',
  remedy: 'Run "tofu-migrate migrate" or "tofu-migrate lock", which lock the same versions for OpenTofu.',
};

export const lockMissing: Rule = {
  id: 'lock-missing',
  severity: 'warning',
  title: 'A workspace has no lock file',
  reason:
    'Every init may choose newer provider versions. If a plan then changes, you cannot tell whether OpenTofu or a provider upgrade caused it.',
  example: 'envs/dev has a backend and uses hashicorp/aws, but has no .terraform.lock.hcl.',
  remedy:
    'Pass --create-locks. Run it in a checkout where "terraform init" has run, so that the installed versions are the ones locked.',
};

export const lockUnreadable: Rule = {
  id: 'lock-unreadable',
  severity: 'error',
  title: 'A lock file cannot be read',
  reason: 'Its provider versions are unknown, so writing a new lock file could change them.',
  example: '<<<<<<< HEAD\n  version = "5.31.0"\n=======',
  remedy: 'Correct the file, or restore it from version control.',
};

export const lockModuleUnread: Rule = {
  id: 'lock-module-unread',
  severity: 'warning',
  unconfirms: true,
  title: 'A lock file is written although a module could not be read',
  reason:
    'The module may require providers, so all old entries and constraints are kept. That is correct as long as the old lock file was up to date.',
  example: 'module.vpc comes from a git server that cannot be reached, and is not installed.',
  remedy: 'Run "terraform get" in the workspace, or make the module reachable, and lock again.',
};

export const TERRAFORM_ENTRIES = `This lock file pins providers at ${TERRAFORM_REGISTRY}. tofu cannot use those entries, and would choose newer versions.`;

interface ChosenVersions extends Required<Pick<StepResult, 'findings' | 'versions'>> {
  /** Undefined when no file is to be written. */
  readonly lockable?: {
    readonly needs: ProviderNeeds;
    readonly wanted: readonly ProviderToLock[];
    readonly pins: readonly PinnedProvider[];
  };
}

/** `pins` are those that tofu will find in the file. Any other provider floats. */
function versionsOf(
  { workspaces }: LockFile,
  wanted: readonly ProviderToLock[],
  pins: readonly PinnedProvider[],
): PinnedVersion[] {
  return workspaces.flatMap(({ path: workspace }) =>
    wanted.map(({ provider, old }) => {
      const after = pins.find((pin) => pin.provider === provider)?.version;
      return { workspace, kind: 'provider', address: formatProvider(provider), before: old?.version, after };
    }),
  );
}

/** The providers and versions that the file should hold, before any hash is looked up. */
export function chooseVersions(lockFile: LockFile): ChosenVersions {
  const { lock, context, workspaces } = lockFile;
  if (lock.kind === 'unknown') {
    const message = `This lock file cannot be read: ${lock.reason}. Correct it, or restore it from version control; its versions are not guessed.`;
    return { findings: [lockFile.finding(lockUnreadable, { message })], versions: [] };
  }
  const needs = needsOf(context, workspaces);
  if (needs.pending) return { findings: [], versions: [] };
  const { wanted, findings: notes } = providersToLock(lockFile, needs);
  if (lock.kind === 'absent' && (!context.settings.createLocks || wanted.length === 0)) {
    const message =
      'There is no lock file, so provider versions float: tofu will take the newest that the constraints allow. Pass --create-locks to write one.';
    const floats = wanted.length > 0 || needs.unread.length > 0;
    return {
      findings: [...needs.findings, ...(floats ? [lockFile.finding(lockMissing, { message })] : [])],
      versions: versionsOf(lockFile, wanted, []),
    };
  }
  const { pins, findings } = pinProviders(lockFile, wanted);
  return {
    findings: [...needs.findings, ...notes, ...findings, ...readOnlyFindings(lockFile, wanted)],
    versions: versionsOf(lockFile, wanted, pins),
    lockable: { needs, wanted, pins },
  };
}

export function relock(lockFile: LockFile): StepResult {
  const { findings: early, versions, lockable } = chooseVersions(lockFile);
  const result = (...findings: readonly Finding[]): StepResult => ({ findings: [...early, ...findings], versions });
  if (!lockable) return result();
  const { needs, wanted, pins } = lockable;
  const lock = valueOf(lockFile.lock);
  const { context } = lockFile;
  const waived = (found: Finding): boolean => context.outcomeOf(found) === 'waived';
  // If the file is not written, the workspace may move with the old one. tofu then sees only entries that keep their host.
  const unwritten = (...findings: readonly Finding[]): StepResult => ({
    ...result(...findings),
    versions: versionsOf(lockFile, wanted, pins.filter(keepsItsHost)),
  });
  const rewritten = (findings: readonly Finding[], edits: readonly Edit[]): StepResult => {
    const found = rewrite(lockFile, wanted, edits);
    return (waived(found) ? unwritten : result)(...findings, found);
  };
  if (!context.facts.available) {
    const unchanged = lock?.writtenByTofu && lock.entries.length === wanted.length && wanted.every(keepsItsHost);
    return unchanged ? result() : rewritten([], []);
  }
  const hashed = hashForPlatforms(lockFile, pins);
  if (!hashed) return result();
  const findings = hashed.flatMap((each) => each.findings);
  const entries = hashed.flatMap(({ pin: { provider, version, terms, old, origin }, hashes }): LockEntry[] => {
    const constraints =
      old && !origin && needs.unread.length === 0 && !needs.inState ? old.constraints : printConstraints(terms);
    return hashes ? [{ provider, version, constraints, hashes }] : [];
  });
  if (entries.length < wanted.length || needs.findings.length > 0) {
    const blocked = [...early, ...findings].some((found) => found.severity === 'error' && !waived(found));
    if (blocked || !hasTerraformEntries(lock, wanted)) return unwritten(...findings);
    const message = `${TERRAFORM_ENTRIES} It cannot be rewritten until the error that you chose to ignore is resolved.`;
    return unwritten(...findings, lockFile.finding(lockIgnored, { message }));
  }
  const text = printLock(entries);
  if (lock?.writtenByTofu && text === printLock(lock.entries)) return result(...findings);
  if (needs.unread.length > 0) {
    const why = needs.offline ? ', because of --offline' : '';
    const message = `${listOf(needs.unread)} could not be read${why}. The old entries and constraints are kept.`;
    findings.push(lockFile.finding(lockModuleUnread, { message }));
  }
  const notesIfWritten = hashed.flatMap((each) => each.notesIfWritten);
  return rewritten(
    [...findings, ...notesIfWritten, ...lostPlatforms(lockFile, hashed)],
    [writeLock(lockFile, lock, text)],
  );
}

export function keepsItsHost({ provider, old }: ProviderToLock): boolean {
  return old?.provider.host === provider.host;
}

function hasTerraformEntries(lock: ParsedLock | undefined, wanted: readonly ProviderToLock[]): boolean {
  const kept = new Set(wanted.filter(keepsItsHost).map(({ old }) => old));
  return lock?.entries.some((entry) => entry.provider.host === TERRAFORM_REGISTRY && !kept.has(entry)) ?? false;
}

function writeLock({ file }: LockFile, lock: ParsedLock | undefined, text: string): Edit {
  return lock
    ? { kind: 'write', file, text: text.replaceAll('\n', lineEndingAt(lock.text, 0)), like: file }
    : { kind: 'write', file, text };
}

function rewrite(lockFile: LockFile, wanted: readonly ProviderToLock[], edits: readonly Edit[]): Finding {
  if (lockFile.lock.kind !== 'found') {
    const fix = { safety: 'safe', summary: 'Write a lock file', edits } as const;
    return lockFile.finding(lockMissing, { message: 'There is no lock file, so provider versions float.', fix });
  }
  const fix = { safety: 'safe', summary: 'Lock the same versions for OpenTofu', edits } as const;
  const forTerraform = hasTerraformEntries(lockFile.lock.value, wanted);
  const message = forTerraform
    ? TERRAFORM_ENTRIES
    : 'This lock file lacks something that tofu would write: a provider, a platform, a hash or the current constraints.';
  return lockFile.finding(lockIgnored, { message, fix, severity: forTerraform ? 'error' : 'warning' });
}

/** The warning for a run that moves a workspace without the locks step. */
export function leftForTerraform(lockFile: LockFile): Finding[] {
  const lock = valueOf(lockFile.lock);
  if (!lock || lock.writtenByTofu || !hasTerraformEntries(lock, [])) return [];
  const message =
    'This lock file is still Terraform\'s, so tofu would choose newer provider versions. Run "tofu-migrate lock" before tofu runs here.';
  return [lockFile.finding(lockIgnored, { message, severity: 'warning' })];
}
