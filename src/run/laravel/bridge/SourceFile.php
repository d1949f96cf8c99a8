<?php

declare(strict_types=1);

namespace Sched;

use PhpToken;

/** A file's functions, for what reflection cannot tell: a closure's own code, and calls such as `date()`. */
final class SourceFile
{
    private const DEFINES_TASKS = '/Schedule :: (?!class)|\$s(ched\w*)? ->|Schedule :: class \) ->/';
    public const READS_CLOCK = '/(?<!->\ |::\ |function\ |[\w$])
        (date|gmdate|idate|getdate|date_create|time|mktime|strtotime)(?=\ \()
        |new\ \\\\?(DateTime|DateTimeImmutable)\b/x';
    public const READS_DATA = '/(?<!->\ |::\ |function\ |[\w$])
        (file|file_get_contents|fopen|parse_ini_file|file_exists|is_file|is_dir|glob|scandir
        |curl_exec|shell_exec|exec|rand|mt_rand|random_int)(?=\ \()
        |new\ \\\\?PDO\b|\b(File|Storage|Http)(?=\ ::)/x';
    private const OPENERS = [T_CURLY_OPEN, T_DOLLAR_OPEN_CURLY_BRACES, T_ATTRIBUTE];

    /** @var array<string, self> */
    private static array $files = [];

    /** @var list<PhpToken> */
    private array $tokens;
    /** @var list<array{start: int, end: int, own: string}> `own` lacks the nested functions, and all strings. */
    private array $scopes = [];

    private function __construct(string $text)
    {
        $this->tokens = array_values(array_filter(PhpToken::tokenize($text), fn ($token) => ! $token->isIgnorable()));
        if ($this->tokens !== []) {
            $this->addScope(0, count($this->tokens) - 1);
        }
    }

    public static function read(string $path): self
    {
        return self::$files[$path] ??= new self(is_file($path) ? (string) file_get_contents($path) : '');
    }

    /** The path from the application's folder. Null for a package's file, or one that lies elsewhere. */
    public static function inApplication(string $path): ?string
    {
        $folder = getcwd() . '/';
        $isOwn = str_starts_with($path, $folder) && ! str_starts_with($path, "{$folder}vendor/");

        return $isOwn ? substr($path, strlen($folder)) : null;
    }

    /** Without spaces and comments. Of several on one line, the one that is given to `call`. */
    public function closureAt(int $line): ?string
    {
        $found = null;
        foreach ($this->scopes as ['start' => $start, 'end' => $end]) {
            if ($start > 0 && $this->tokens[$start]->line === $line) {
                $isCalled = str_contains($this->text(max(0, $start - 3), $start), 'call (');
                $found = $isCalled ? $this->text($start, $end) : $found ?? $this->text($start, $end);
            }
        }

        return $found;
    }

    public function definesTasksAt(int $line): bool
    {
        foreach ($this->scopes as ['start' => $start, 'end' => $end, 'own' => $own]) {
            $hasLine = $this->tokens[$start]->line <= $line && $line <= $this->tokens[$end]->line;
            if ($hasLine && preg_match(self::DEFINES_TASKS, $own)) {
                return true;
            }
        }

        return false;
    }

    /** A call that matches `$pattern`, in a function that defines tasks. */
    public function callWhileDefining(string $pattern): ?string
    {
        foreach (preg_grep(self::DEFINES_TASKS, array_column($this->scopes, 'own')) as $own) {
            if (preg_match($pattern, $own, $match)) {
                return $match[0];
            }
        }

        return null;
    }

    private function addScope(int $start, int $end): void
    {
        $own = '';
        for ($index = $start; $index <= $end; $index++) {
            $token = $this->tokens[$index];
            if ($index > $start && $token->is([T_FUNCTION, T_FN])) {
                $last = $this->endOfFunction($index);
                $this->addScope($index, $last);
                $index = $last;
            } elseif (! $token->is([T_CONSTANT_ENCAPSED_STRING, T_ENCAPSED_AND_WHITESPACE])) {
                $own .= "$token->text ";
            }
        }
        $this->scopes[] = ['start' => $start, 'end' => $end, 'own' => $own];
    }

    private function endOfFunction(int $start): int
    {
        $depth = 0;
        for ($index = $start; isset($this->tokens[$index]); $index++) {
            $token = $this->tokens[$index];
            // A token of one character has that as its id, which a part of a string does not.
            $sign = $token->id < 256 ? $token->text : ' ';
            $opens = str_contains('([{', $sign) || $token->is(self::OPENERS);
            $depth += (int) $opens - (int) str_contains(')]}', $sign);
            if ($depth < 0 || ($depth === 0 && str_contains(',;', $sign))) {
                break;
            }
            if ($depth === 0 && $sign === '}' && $this->tokens[$start]->is(T_FUNCTION)) {
                return $index;
            }
        }

        return $index - 1;
    }

    private function text(int $start, int $end): string
    {
        return implode(' ', array_slice($this->tokens, $start, $end - $start + 1));
    }
}
