// Whether each OpenTofu lock file has its providers, with a hash for every platform. The versions and the hashes come
// from the code behind `lock`.
import { formatProvider } from '../../core/addresses.js';
import { valueOf } from '../../core/fact.js';
import type { Finding, Rule } from '../../core/finding.js';
import { count, listOf } from '../../core/prose.js';
import { supports } from '../../core/releases.js';
import { h1Of, lockUnchecked, type HashedProvider } from '../../steps/locks/hashes.js';
import {
  isH1,
  lockFilesOf,
  readLock,
  type ParsedLock,
  type LockEntry,
  type LockFile,
} from '../../steps/locks/lock-file.js';
import { hashForPlatforms, requestedPlatforms } from '../../steps/locks/platforms.js';
import { chooseVersions, keepsItsHost, lockIgnored, lockMissing, TERRAFORM_ENTRIES } from '../../steps/locks/relock.js';
import { providerUnavailable, type PinnedProvider } from '../../steps/locks/versions.js';
import type { Step } from '../../steps/step.js';
import type { Base } from './base.js';
import { placeOfWorkspace } from './gate.js';

export const lockCoverage: Rule = {
  id: 'lock-coverage',
  severity: 'error',
  title: 'A lock file does not cover its platforms',
  reason:
    'On a platform without an h1: hash, tofu fails after "tofu init -lockfile=readonly". Before OpenTofu 1.12, "tofu init -upgrade" records only the platform that it runs on.',
  example: 'A provider is upgraded on a laptop, and the lock file keeps a hash for darwin_arm64 alone.',
  remedy:
    'Run "tofu-migrate lock", which keeps the versions. To drop a platform on purpose, name the others under platforms in tofu-migrate.toml.',
};

export function lockCoverageStep(base: Base | undefined): Step {
  return {
    name: 'locks',
    rules: [lockCoverage],
    run: (context) => ({ findings: lockFilesOf(context).flatMap((lockFile) => checkLock(lockFile, base)) }),
  };
}

function lockAtBase({ workspaces }: LockFile, base: Base | undefined): ParsedLock | undefined {
  const [earlier] = workspaces.flatMap(({ path }) => base?.earlier.get(path) ?? []);
  const lock = base && earlier && valueOf(readLock(base.estate.tree, earlier));
  return lock?.writtenByTofu ? lock : undefined;
}

function checkLock(lockFile: LockFile, base: Base | undefined): Finding[] {
  const { context, workspaces } = lockFile;
  const { findings, lockable } = chooseVersions(lockFile);
  const before = lockAtBase(lockFile, base);
  const errors = findings.filter(({ severity, rule }) => severity === 'error' && rule !== providerUnavailable);
  if (lockFile.lock.kind === 'absent') {
    const [first] = workspaces;
    const isNeeded = lockable !== undefined || findings.some(({ rule }) => rule === lockMissing);
    if (!before || !isNeeded || !first) return errors;
    const message = `${lockFile.file} is gone, so tofu would choose the newest providers. Restore it from git.`;
    return [...errors, lockFile.finding(lockCoverage, { ...placeOfWorkspace(context.estate, first), message })];
  }
  if (!lockable) return errors;
  const { wanted, pins } = lockable;
  const foreign = wanted.find((each) => each.old && !keepsItsHost(each));
  if (foreign)
    return [...errors, lockFile.finding(lockIgnored, { offset: foreign.old?.offset, message: TERRAFORM_ENTRIES })];

  const unlocked = wanted.filter(({ old }) => !old).map(({ provider }) => formatProvider(provider));
  const message = `It has no entry for ${listOf(unlocked)}, so tofu would choose the newest version.`;
  const locked = pins.filter(({ old }) => old);
  const hashed = context.facts.available ? hashForPlatforms(lockFile, locked) : [];
  if (!hashed) return [];
  return [
    ...errors,
    ...(unlocked.length > 0 ? [lockFile.finding(lockCoverage, { offset: 0, message })] : []),
    ...locked.flatMap((pin, at) => {
      const earlier = before?.entries.find(({ provider }) => formatProvider(provider) === formatProvider(pin.provider));
      return checkEntry(lockFile, pin, hashed[at], earlier);
    }),
  ];
}

/** A lock does not say which platform a hash is for. What was not looked up can only be counted. */
function checkEntry(
  lockFile: LockFile,
  { provider, version, old }: PinnedProvider,
  hashed: HashedProvider | undefined,
  earlier: LockEntry | undefined,
): Finding[] {
  const { settings } = lockFile.context;
  const name = `${formatProvider(provider)} ${version}`;
  const report = (rule: Rule, message: string): Finding => lockFile.finding(rule, { offset: old?.offset, message });
  const hashes = old?.hashes.filter(isH1) ?? [];
  const requested = requestedPlatforms(settings);
  const named = settings.platforms.length > 0;

  const said = hashed?.findings ?? [];
  const unreached = said.find(({ rule }) => rule === providerUnavailable || rule === lockUnchecked);
  const errors = said.filter((found) => found.severity === 'error' && found !== unreached);
  if (errors.length > 0) return errors;
  const packages = [...(hashed?.packages ?? [])];
  const lacking = packages.flatMap(([platform, found]) => {
    const expected = h1Of(found, platform, settings);
    return expected.length === 0 || expected.some((hash) => hashes.includes(hash)) ? [] : platform;
  });
  if (lacking.length > 0) return [report(lockCoverage, `${name} has no hash for ${listOf(lacking)}.`)];

  const isShown = hashed !== undefined && !unreached;
  const has = `${name} has ${count(hashes.length, 'h1: hash', 'h1: hashes')}`;
  if (!isShown && hashes.length < (named ? requested.length : 1))
    return [report(lockCoverage, `${has}, too few for ${listOf(requested)}.`)];
  if (earlier && !named) {
    const had = earlier.hashes.filter(isH1).length;
    const isUpgrade = earlier.version !== version;
    // From 1.12 on a lock has every platform that the release was built for, whether anyone uses it or not.
    const used = isUpgrade && supports(settings.target, 'allPlatformHashes') ? Math.min(had, requested.length) : had;
    const unpublished = isShown && isUpgrade ? Math.max(0, requested.length - packages.length) : 0;
    if (hashes.length < used - unpublished)
      return [report(lockCoverage, `${has}, and covered ${had} platforms at the base.`)];
  }
  if (unreached) return [report(lockUnchecked, unreached.message)];
  if (isShown || hashes.length >= requested.length) return [];
  return [
    report(
      lockUnchecked,
      `${has} for ${listOf(requested)}. Only a look-up can tell whether one of them has no package.`,
    ),
  ];
}
