// A git.exe for Wine, which stands in for Git for Windows. It runs the machine's own git with
// the same arguments, environment, directory and streams, and translates the paths that begin with a drive letter.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

#define WINE(module, name, type) ((type)GetProcAddress(GetModuleHandleA(module), name))
typedef char *(*ToUnix)(const wchar_t *);
typedef wchar_t *(*ToWindows)(const char *);
typedef LONG (*Spawn)(char **, int wait);

static char *utf8(const wchar_t *text) {
  int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
  char *bytes = malloc(size);
  WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes, size, NULL, NULL);
  return bytes;
}

static char *unixPath(const wchar_t *path) { return WINE("kernel32", "wine_get_unix_file_name", ToUnix)(path); }

// A path is the whole word, or follows `=` or `file://`.
static char *translated(const wchar_t *word) {
  const wchar_t *url = wcsstr(word, L"file://"), *equals = wcschr(word, L'=');
  const wchar_t *start = url ? url + 7 : equals ? equals + 1 : word, *path = start + (url && *start == L'/');
  if (!iswalpha(path[0]) || path[1] != L':' || (path[2] != L'\\' && path[2] != L'/')) return utf8(word);
  char *drive = unixPath((wchar_t[]){path[0], L':', L'\\', 0}), *rest = utf8(path + 3), *head = utf8(word);
  if (!drive) return head;
  for (char *at = rest; *at; at++) if (*at == '\\') *at = '/';
  char *whole = malloc(strlen(head) + strlen(drive) + 2);
  sprintf(whole, "%.*s%s%s%s", (int)(start - word), head, drive, drive[strlen(drive) - 1] == '/' ? "" : "/", rest);
  return whole;
}

static void copy(FILE *from, FILE *to) {
  char buffer[65536];
  for (size_t size; (size = fread(buffer, 1, sizeof buffer, from)) > 0;) fwrite(buffer, 1, size, to);
  fclose(from);
  fflush(to);
}

int wmain(int argc, wchar_t **argv, wchar_t **env) {
  // Wine's pipes mean nothing to a Linux program, so the three streams go through files.
  wchar_t streams[3][MAX_PATH];
  for (int i = 0; i < 3; i++) {
    _setmode(i, _O_BINARY);
    swprintf(streams[i], MAX_PATH, L"C:\\windows\\temp\\git-%lu-%d", GetCurrentProcessId(), i);
  }
  FILE *input = _wfopen(streams[0], L"wb");
  copy(stdin, input);
  fclose(input);

  int variables = 0, count = 0, printsPath = 0;
  while (env[variables]) variables++;
  char **command = calloc(argc + variables + 16, sizeof *command);
  command[count++] = "/bin/sh";
  command[count++] = "-c";
  command[count++] = "exec <\"$1\" >\"$2\" 2>\"$3\" && cd \"$0\" && shift 3 && exec /usr/bin/env -i \"$@\"";
  command[count++] = unixPath(L".");
  for (int i = 0; i < 3; i++) command[count++] = unixPath(streams[i]);
  for (int i = 0; i < variables; i++) if (env[i][0] != L'=') command[count++] = translated(env[i]);
  command[count++] = "PATH=/usr/local/bin:/usr/bin:/bin";
  command[count++] = "git";
  for (int i = 1; i < argc; i++) {
    command[count++] = translated(argv[i]);
    printsPath |= wcscmp(argv[i], L"--show-toplevel") == 0;
  }
  LONG status = WINE("ntdll", "__wine_unix_spawnvp", Spawn)(command, TRUE);

  // Git for Windows prints C:/like/this.
  char line[4096];
  FILE *output = _wfopen(streams[1], L"rb");
  if (printsPath && status == 0 && fgets(line, sizeof line, output)) {
    char *path = utf8(WINE("kernel32", "wine_get_dos_file_name", ToWindows)(strtok(line, "\n")));
    for (; *path; path++) putchar(*path == '\\' ? '/' : *path);
    putchar('\n');
  }
  copy(output, stdout);
  copy(_wfopen(streams[2], L"rb"), stderr);
  for (int i = 0; i < 3; i++) _wremove(streams[i]);
  return status;
}
