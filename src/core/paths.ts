// Paths inside the product are relative to the estate and use `/` on every system. The root is `.`.
import { posix } from 'node:path';

export function directoryOf(path: string): string {
  const slash = path.lastIndexOf('/');
  return slash === -1 ? '.' : path.slice(0, slash);
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

export function childOf(directory: string, name: string): string {
  return directory === '.' ? name : `${directory}/${name}`;
}

/** Resolves a relative path as it is written in a configuration file. */
export function joinPath(directory: string, ...relative: string[]): string {
  return posix.join(directory, ...relative.map((part) => part.replaceAll('\\', '/'))).replace(/(?<=.)\/$/, '');
}

/** Equal for two names that the usual disks of macOS and Windows may take for one. */
export function foldName(name: string): string {
  return name.normalize().toLowerCase();
}

export function leavesEstate(path: string): boolean {
  return path === '..' || path.startsWith('../') || path.startsWith('/') || /^[a-z]:\//i.test(path);
}

export function isWithin(directory: string, path: string): boolean {
  return directory === '.' ? !leavesEstate(path) : path === directory || path.startsWith(`${directory}/`);
}
