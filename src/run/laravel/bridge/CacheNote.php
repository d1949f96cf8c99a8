<?php

declare(strict_types=1);

namespace Sched;

use Illuminate\Contracts\Cache\Store;
use Illuminate\Contracts\Foundation\Application;

/** A text in the cache store of one of Laravel's locks, so that both are shared, and cleared, together. */
final class CacheNote
{
    private Store $store;

    public function __construct(Application $app, object $mutex, private string $key)
    {
        // The bare store fires no events for the application's listeners.
        $this->store = $app['cache']->store($mutex->store ?? null)->getStore();
    }

    public function get(): ?string
    {
        $text = $this->store->get($this->key);

        // Redis gives back a text of digits as a number, so it is stored in a list.
        return is_array($text) ? $text[0] : null;
    }

    public function put(string $text, int $seconds): void
    {
        $seconds > 0 ? $this->store->put($this->key, [$text], $seconds) : $this->store->forever($this->key, [$text]);
    }

    public function forget(): void
    {
        $this->store->forget($this->key);
    }
}
