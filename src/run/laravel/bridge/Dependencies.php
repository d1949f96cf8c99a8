<?php

declare(strict_types=1);

namespace Sched;

use Illuminate\Cache\Events\CacheHit;
use Illuminate\Cache\Events\CacheMissed;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Container\Container;
use Illuminate\Database\Events\QueryExecuted;
use Illuminate\Database\QueryException;
use Illuminate\Foundation\Bootstrap\BootProviders;
use Illuminate\Http\Client\Events\RequestSending;
use Illuminate\Redis\Events\CommandExecuted;
use WeakMap;

/** What the schedule's definition depends on, so that `sched` knows when to list it again. */
final class Dependencies
{
    /** Any provider may pass what it reads on to the schedule, so these count throughout the boot. */
    private const DATA_EVENTS = [
        QueryExecuted::class => 'the database',
        CacheHit::class => 'the cache',
        CacheMissed::class => 'the cache',
        CommandExecuted::class => 'Redis',
        RequestSending::class => 'a URL',
    ];

    private ?string $data = null;
    private ?string $clock = null;
    private bool $isWatching = true;
    /** @var WeakMap<Event, true> */
    private WeakMap $onLastDay;

    public function __construct(Clock $clock)
    {
        $this->onLastDay = new WeakMap();
        $clock->onReading = fn () => $this->isWatching ? $this->noteClock() : null;
        // `artisan` makes and boots the application with no hook in between, but it loads this class just then.
        $onLoad = fn (string $class) => $class === BootProviders::class ? $this->listen() : null;
        spl_autoload_register($onLoad, prepend: true);
    }

    public function stopWatching(): void
    {
        $this->isWatching = false;
        // A query that fails fires no event, and the schedule may have caught the exception.
        $this->data ??= class_exists(QueryException::class, false) ? 'the database' : null;
    }

    /** @return array<string, ?string> What it reads that can change while no file does. */
    public function reads(): array
    {
        return [
            'data' => $this->data ?? $this->callWhileDefining(SourceFile::READS_DATA),
            'carbon' => $this->clock,
            'system_clock' => $this->callWhileDefining(SourceFile::READS_CLOCK),
        ];
    }

    /** @return list<string> From the application's folder. A folder stands for the names in it. */
    public function files(): array
    {
        $app = Container::getInstance();
        $environmentFile = $app->environmentPath() . '/.env';
        $others = [$environmentFile, "$environmentFile.{$app->environment()}", $app->environmentFilePath()];
        array_push($others, $app->getCachedConfigPath(), storage_path('framework/down'), ...self::filesElsewhere());
        $files = $this->includedFiles();
        $folders = array_diff(array_map('dirname', $files), ['.', 'bootstrap/cache']);

        return array_values(array_unique([
            ...$files,
            ...$folders,
            ...array_map(fn (string $path) => SourceFile::inApplication($path) ?? $path, $others),
            'composer.lock',
            'vendor/autoload.php',
            'vendor/composer/installed.json',
        ]));
    }

    public function isOnLastDay(Event $task): bool
    {
        return isset($this->onLastDay[$task]);
    }

    /** @return list<string> Without those that a boot may write itself. */
    private function includedFiles(): array
    {
        $files = array_filter(array_map([SourceFile::class, 'inApplication'], get_included_files()));

        return array_values(preg_grep('#^(storage/|bootstrap/cache/(packages|services))#', $files, PREG_GREP_INVERT));
    }

    /** @return list<string> Those outside of the application's folder that are no library's. */
    private static function filesElsewhere(): array
    {
        $folders = [getcwd(), ...explode(PATH_SEPARATOR, get_include_path())];
        $known = implode('|', array_map(fn (string $folder) => preg_quote($folder, '#'), $folders));

        return array_values(preg_grep("#^($known)/|/vendor/#", get_included_files(), PREG_GREP_INVERT));
    }

    private function callWhileDefining(string $pattern): ?string
    {
        foreach ($this->includedFiles() as $file) {
            if (($call = SourceFile::read($file)->callWhileDefining($pattern)) !== null) {
                return "`$call` in $file";
            }
        }

        return null;
    }

    private function listen(): void
    {
        $app = Container::getInstance();
        $app->afterResolving('redis', fn (object $redis) => $redis->enableEvents());
        foreach (self::DATA_EVENTS as $event => $source) {
            $app['events']->listen($event, function () use ($source): void {
                if ($this->isWatching && ! self::isForTelescope(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS))) {
                    $this->data ??= $source;
                }
            });
        }
    }

    private function noteClock(): void
    {
        $frames = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS | DEBUG_BACKTRACE_PROVIDE_OBJECT);
        foreach (self::isForTelescope($frames) ? [] : $frames as $frame) {
            if ($frame['function'] === 'inTimeInterval') {
                // `between` is a filter, and is defined anew under each slot's clock.
                return;
            }
            if ($frame['function'] === 'lastDayOfMonth' && ($frame['object'] ?? null) instanceof Event) {
                $this->onLastDay[$frame['object']] = true;

                return;
            }
            $file = SourceFile::inApplication($frame['file'] ?? '');
            if ($file !== null && SourceFile::read($file)->definesTasksAt($frame['line'])) {
                $this->clock ??= "the clock at $file:{$frame['line']}";

                return;
            }
        }
    }

    /**
     * It asks the cache at each boot whether it is paused, and adds no task.
     *
     * @param list<array<string, mixed>> $frames
     */
    private static function isForTelescope(array $frames): bool
    {
        return preg_grep('/^Laravel\\\\Telescope\\\\/', array_column($frames, 'class')) !== [];
    }
}
