//! Choosing, among the installed libraries, those that suit the driver and the card.

use crate::{Card, Cublas, CudaError, Nvrtc, SearchPath, Version};

/// CUDA 13 dropped the cards before this.
const OLDEST_CARD_OF_CUDA_13: Version = Version { major: 7, minor: 5 };
const OLDEST_CUDA: i32 = 12;

impl Card {
    /// How to install libraries that suit this card and its driver.
    pub fn install_advice(&self) -> String {
        let packages = match self.driver_cuda {
            version if version.major == 12 => {
                format!("'nvidia-cuda-nvrtc-cu12=={version}.*' nvidia-cublas-cu12")
            }
            _ if self.capability < OLDEST_CARD_OF_CUDA_13 => {
                "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12".into()
            }
            version => format!("'nvidia-cuda-nvrtc=={version}.*' 'nvidia-cublas=={}.*'", version.major),
        };
        format!(
            "run `pip install {packages}` in the active environment, or set `CUDA_PATH` to such a toolkit"
        )
    }

    /// Why an NVRTC of this `version`, which knows these `architectures`, does not serve.
    fn mismatch(&self, version: Version, architectures: &[i32]) -> Option<String> {
        let Self { name, capability, driver_cuda, .. } = self;
        // Kernels are compiled to machine code, which a driver loads from any toolkit of its major version.
        if version.major > driver_cuda.major {
            Some(format!("is too new for the driver, which supports CUDA {driver_cuda}"))
        } else if version.major < OLDEST_CUDA {
            Some(format!("is older than CUDA {OLDEST_CUDA}"))
        } else if !architectures.contains(&(10 * capability.major + capability.minor)) {
            Some(format!("cannot compile for the {name}, of compute capability {capability}"))
        } else {
            None
        }
    }
}

/// The first NVRTC on `path` that suits `card`. The error is about the first that does not.
pub fn find_nvrtc(path: &SearchPath, card: &Card) -> Result<Nvrtc, CudaError> {
    if card.driver_cuda.major < OLDEST_CUDA {
        return Err(CudaError::new(
            format!("the driver supports only CUDA {}, and clinlab needs {OLDEST_CUDA}", card.driver_cuda),
            "use a node with driver 525 or later",
        ));
    }
    let mut first_refusal = None;
    for file in path.libraries("nvrtc") {
        let refusal = match Nvrtc::load(&file) {
            Err(cause) => format!("NVRTC cannot be loaded ({cause})"),
            Ok(nvrtc) => match card.mismatch(nvrtc.version, &nvrtc.architectures()) {
                Some(reason) => format!("NVRTC {} at {} {reason}", nvrtc.version, file.display()),
                None => return Ok(nvrtc),
            },
        };
        first_refusal.get_or_insert(refusal);
    }
    let missing = "no CUDA toolkit was found: NVRTC is in neither `CUDA_PATH`, `CUDA_HOME`, the active pip or conda \
                   environment nor the system's folders";
    Err(CudaError::new(first_refusal.unwrap_or(missing.into()), card.install_advice()))
}

/// The first cuBLAS on `path` of the major version of `nvrtc`, which therefore suits the driver and the card too.
pub fn find_cublas(path: &SearchPath, card: &Card, nvrtc: &Nvrtc) -> Result<Cublas, CudaError> {
    let (major, mut first_refusal) = (nvrtc.version.major, None);
    let name = format!("libcublas.so.{major}");
    for file in path.libraries("cublas") {
        if file.file_name().is_some_and(|found| found.to_string_lossy().starts_with(&name)) {
            match Cublas::load(&file) {
                Ok(cublas) => return Ok(cublas),
                Err(cause) => first_refusal.get_or_insert(format!("cuBLAS cannot be loaded ({cause})")),
            };
        }
    }
    let missing = format!("no cuBLAS {major} was found to go with NVRTC {}", nvrtc.version);
    Err(CudaError::new(first_refusal.unwrap_or(missing), card.install_advice()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version((major, minor): (i32, i32)) -> Version {
        Version { major, minor }
    }

    fn card(capability: (i32, i32), driver: (i32, i32)) -> Card {
        let (capability, driver_cuda) = (version(capability), version(driver));
        Card { name: "card".into(), capability, memory_mib: 1, driver_cuda, driver_release: None }
    }

    #[test]
    fn nvrtc_must_suit_both_the_driver_and_the_card() {
        let mismatch = |card: Card, nvrtc| card.mismatch(version(nvrtc), &[75, 80, 90]).unwrap_or_default();
        assert_eq!(mismatch(card((9, 0), (13, 0)), (13, 2)), "");
        assert_eq!(mismatch(card((8, 0), (13, 0)), (12, 4)), "");
        assert!(mismatch(card((9, 0), (12, 8)), (13, 0)).contains("too new for the driver"));
        assert!(mismatch(card((9, 0), (12, 8)), (11, 8)).contains("older than CUDA 12"));
        assert!(mismatch(card((7, 0), (13, 0)), (13, 0)).contains("compute capability 7.0"));
    }

    #[test]
    fn the_advice_names_packages_that_would_serve() {
        assert!(card((9, 0), (13, 0)).install_advice().contains("'nvidia-cuda-nvrtc==13.0.*'"));
        assert!(card((9, 0), (12, 4)).install_advice().contains("'nvidia-cuda-nvrtc-cu12==12.4.*'"));
        assert!(card((7, 0), (13, 0)).install_advice().contains("install nvidia-cuda-nvrtc-cu12 "));
    }
}
