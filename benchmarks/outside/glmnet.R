# Fit one path with glmnet, for benchmarks/paths.py. Print the least processor time.
arguments <- commandArgs(TRUE)
read <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1) # Or it would stop before the last value.
y <- read("y")
X <- matrix(read("X"), length(y))
given <- list(X, y, family = arguments[2], lambda = read("lams"), standardize = FALSE,
              thresh = as.numeric(arguments[3]), maxit = 1e7)
folds <- read("folds")
times <- c()
while (length(times) < 2 || (sum(times) < 1 && length(times) < 5)) {
  repeats <- if (length(X) < 1e5) 20 else 1 # The clock ticks in milliseconds.
  spent <- system.time(for (k in seq_len(repeats)) suppressWarnings(
    fit <- if (length(folds)) do.call(cv.glmnet, c(given, list(foldid = folds + 1)))$glmnet.fit
           else do.call(glmnet, given)
  ))
  times <- c(times, (spent[[1]] + spent[[2]]) / repeats)
}
found <- coef(fit)
if (!is.list(found)) found <- list(found)
writeBin(as.vector(do.call(rbind, lapply(found, as.matrix))), file.path(arguments[1], "found"))
cat(min(times))
