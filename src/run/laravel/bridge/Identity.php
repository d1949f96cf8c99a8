<?php

declare(strict_types=1);

namespace Sched;

use BackedEnum;
use Closure;
use Illuminate\Console\Application as Artisan;
use Illuminate\Console\Scheduling\CallbackEvent;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Database\Eloquent\Model;
use ReflectionFunction;
use UnitEnum;

/** What a task is, apart from its timing and its line. `mutexName()` depends on the one, and closures share it. */
final class Identity
{
    /** An argument such as `--date=2027-03-14` changes daily, and its task stays the same. */
    private const TIMES = '/\d{4}-\d\d(-\d\d)?([ T]\d\d:\d\d(:\d\d)?)?|\b1\d{9}\b'
        . '|(?<!\d)20\d\d[01]\d[0-3]\d([_-]?\d{4,6})?(?!\d)/';
    /** A word or a short number, as opposed to a token that may be new at each boot. */
    private const PLAIN = '/^(\P{L}*(\p{Lu}?\p{Ll}+|\p{Lu}{1,5}|\p{Lo}+)(?!\p{L}))*\P{L}*$/u';
    private const SECRET_NAMES = '/pass|secret|token|key|auth/i';

    /**
     * @param string $kind `artisan`, `exec`, `job`, `call` or `closure`
     * @param string $subject The command or the class
     * @param list<array{string, string}> $values Its arguments, each after its name
     */
    private function __construct(
        public string $kind,
        public string $subject,
        public string $summary,
        private array $values,
        private string $code = '',
    ) {
    }

    public static function of(Event $task): self
    {
        if (! $task instanceof CallbackEvent) {
            return self::ofCommand((string) $task->command);
        }
        $callback = Internals::get($task, 'callback');
        $parameters = self::valuesIn(Internals::get($task, 'parameters'));
        if ($callback instanceof Closure) {
            return self::ofClosure(new ReflectionFunction($callback), $parameters, (string) $task->description);
        }
        [$target, $method] = is_array($callback) ? $callback : [$callback, null];
        $subject = self::classOf($target) . ($method === null ? '' : "@$method");

        return new self('call', $subject, "call $subject", [...self::propertiesOf($target), ...$parameters]);
    }

    /** What it has in common with its twins, and with itself under other arguments. */
    public function group(): string
    {
        $subject = $this->kind === 'exec' ? explode(' ', $this->subject)[0] : $this->subject;

        return $this->kind . '.' . substr(sha1($subject === '' ? $this->code : $subject), 0, 8);
    }

    public function fingerprint(): string
    {
        $text = serialize([$this->kind, $this->subject, $this->code]) . implode("\0", array_merge(...$this->values));

        return substr(sha1($text), 0, 8);
    }

    /** @return list<string> The arguments that are fit to be part of a name. */
    public function words(): array
    {
        $isFit = fn (array $pair) => strlen($pair[1]) <= 24
            && preg_match(self::PLAIN, $pair[1])
            && ! preg_match('/\d\pL|\d{8}/u', $pair[1])
            && ! preg_match(self::SECRET_NAMES, $pair[0]);

        return array_column(array_filter($this->values, $isFit), 1);
    }

    private static function ofCommand(string $command): self
    {
        $prefix = Artisan::formatCommandString('');
        $isArtisan = str_starts_with($command, $prefix);
        $line = trim($isArtisan ? substr($command, strlen($prefix)) : $command);
        $words = preg_split('/\s+/', self::lasting($line));
        $values = [];
        foreach ($words as $index => $word) {
            // An option's name stands before `=`, or is the word before.
            $values[] = array_slice([$words[$index - 1] ?? '', ...explode('=', $word, 2)], -2);
        }

        return $isArtisan
            ? new self('artisan', $words[0], "php artisan $line", array_slice($values, 1))
            : new self('exec', implode(' ', $words), $line, $values);
    }

    /** @param list<array{string, string}> $parameters */
    private static function ofClosure(ReflectionFunction $function, array $parameters, string $name): self
    {
        $variables = $function->getStaticVariables();
        if ($function->getClosureThis() instanceof Schedule && isset($variables['job'])) {
            $class = self::classOf($variables['job']);
            $values = [...self::propertiesOf($variables['job']), ...self::valuesIn([$variables['queue'] ?? null])];

            return new self('job', $class, "job $class", $values);
        }
        [$path, $line] = [(string) $function->getFileName(), (int) $function->getStartLine()];
        $code = SourceFile::read($path)->closureAt($line) ?? $function->getName();
        $summary = 'closure at ' . (SourceFile::inApplication($path) ?? basename($path)) . ":$line";

        return new self('closure', $name, $summary, [...self::valuesIn($variables), ...$parameters], $code);
    }

    /** An anonymous class has its file and line in its name. */
    private static function classOf(object|string $target): string
    {
        return is_object($target) ? explode("\0", get_class($target))[0] : $target;
    }

    /** @return list<array{string, string}> */
    private static function propertiesOf(object|string $target): array
    {
        return is_object($target) && ! $target instanceof Closure ? self::valuesIn((array) $target) : [];
    }

    /**
     * @param array<mixed> $variables
     * @return list<array{string, string}>
     */
    private static function valuesIn(array $variables, string $outerName = '', int $depth = 0): array
    {
        $values = [];
        foreach ($variables as $key => $value) {
            // A private property's key starts with its class.
            $name = $outerName . ' ' . basename(strtr((string) $key, "\0", '/'));
            $value = match (true) {
                $value instanceof Model => $value->getKey(),
                $value instanceof BackedEnum => $value->value,
                $value instanceof UnitEnum => $value->name,
                is_bool($value) => $value ? trim($name) : null,
                default => $value,
            };
            if (is_scalar($value)) {
                $values[] = [$name, self::lasting((string) $value)];
            } elseif (is_array($value) && $depth < 3) {
                array_push($values, ...self::valuesIn($value, $name, $depth + 1));
            }
        }

        return $values;
    }

    /** Without what a new day or a new release folder changes. */
    private static function lasting(string $text): string
    {
        return preg_replace(self::TIMES, '', str_replace(base_path(), '.', $text));
    }
}
